# Adds gputap to an image. The context is an unpacked gputap tarball:
#   docker build --build-arg IMAGE=my-image -t my-image-traced -f share/gputap/container/Dockerfile .
# An ENTRYPOINT here drops the image's own, and its CMD. `add-to-image` keeps both.
ARG IMAGE
FROM ${IMAGE}
COPY . /opt/gputap/
ENV PATH=${PATH:-/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin}:/opt/gputap/bin
ENTRYPOINT ["/opt/gputap/bin/gputap", "entrypoint", "--"]
