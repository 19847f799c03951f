// Stands for a copy of NCCL. Each copy counts the calls that reach it.
extern "C" int ncclGroupStart() {
  static int calls = 0;
  return 100 + ++calls;
}
