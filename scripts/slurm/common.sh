#!/bin/bash
# What the hooks share. Each loads this in a subshell, so that nothing here can change its exit status.

PATH=/usr/bin:/bin:/usr/sbin:/sbin
here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
# Installed, or in a checkout.
case $here in
  */share/gputap/slurm) prefix=${here%/share/gputap/slurm} ;;
  *) prefix=${here%/scripts/slurm}/build ;;
esac
collector=$prefix/bin/gputap-collector

# Half of Slurm's default MessageTimeout.
MOST_SECONDS=5

# in_time COMMAND...: prints all that COMMAND prints, or fails if it takes too long. A process that is stuck on a file
# system may outlast any signal, so it is never waited for, and it holds nothing that Slurm waits on.
in_time() {
  local output
  exec 3< <(
    exec </dev/null 2>&1
    ("$@")
    printf '\0'
  )
  IFS= read -r -d '' -t $MOST_SECONDS output <&3 && printf %s "$output"
}

# Sets what site.conf may set, whatever the environment holds.
# shellcheck disable=SC2034 # the hooks use them
read_site_settings() {
  TRACE_DIR='' TRACE_BY_DEFAULT=1 MAX_SIZE=64M KEEP_DAYS=7
  if [[ ! -e $here/site.conf && ! -L $here/site.conf ]]; then return; fi
  # shellcheck disable=SC1091 # the site writes it
  if ! source "$here/site.conf" >/dev/null || [[ $TRACE_DIR != /* ]]; then
    echo "gputap: $here/site.conf cannot be read, or does not set TRACE_DIR to an absolute path"
    return 1
  fi
}

# as_user UID COMMAND...: with nothing of this process's rights or environment.
as_user() {
  local become=() group groups=--init-groups
  if (($1 != EUID)); then
    group=$(id -g "$1" 2>/dev/null) || group=65534 groups=--clear-groups
    become=(setpriv --no-new-privs --reuid="$1" --regid="$group" "$groups")
  fi
  (cd / && exec "${become[@]}" env -i PATH="$PATH" "${@:2}")
}

# Slurm discards what a Prolog or an Epilog prints.
to_log() { logger -t gputap; }

# detach COMMAND...: Slurm neither waits for it nor kills it.
detach() (
  set -m
  { "$@" 2>&1 | to_log; } </dev/null >/dev/null 2>&1 3<&- &
)

sweep_rings_of() { as_user "$1" timeout -s KILL 60 "$collector" --once --sweep; }

# Stores and removes what killed jobs left in /dev/shm. A ring names its own destination, so only its owner may act on
# it, and a job waits only for its own user's.
sweep_rings() {
  local owner owners
  mapfile -t owners < <(find /dev/shm/ -maxdepth 1 -type f -name 'gputap.*' -printf '%U\n' | sort -u)
  for owner in "${owners[@]}"; do
    # Not root's, since a user may be root in a container that shares /dev/shm.
    if [[ $owner != "${SLURM_JOB_UID:-}" && $owner != 0 ]]; then detach sweep_rings_of "$owner"; fi
  done
  if [[ " ${owners[*]} " == *" ${SLURM_JOB_UID:-none} "* ]]; then sweep_rings_of "$SLURM_JOB_UID"; fi
}
