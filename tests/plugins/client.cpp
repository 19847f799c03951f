// Stands for a Python extension that is linked to NCCL.
extern "C" int ncclGroupStart();

// Not a tail call, which would make the caller of this function look like NCCL's.
extern "C" int call_vendor() { return ncclGroupStart() - 100; }
