// The few instructions that C++ cannot express: exported aliases, and exports that leave by a jump.
#pragma once

#define GPUTAP_FUNCTION(name, body)                                                                              \
  ".pushsection .text\n.globl " name "\n.type " name ", %function\n.p2align 4\n" name ":\n.cfi_startproc\n" body \
  ".cfi_endproc\n.size " name ", .-" name "\n.popsection\n"

// GPUTAP_ALIAS(name, function), inside any function, exports a function of this file under that name.
// GPUTAP_ROUTE(router) calls router(first argument, second argument, return address), which returns {result, next}.
// It then jumps to `next` with the original arguments, or returns `result` if `next` is null.
#if defined(__x86_64__)

constexpr const char* kOldestGlibcVersion = "GLIBC_2.2.5";

#define GPUTAP_ALIAS(name, function) asm(".globl " name "\n.set " name ", %c0" : : "i"(function))
#define GPUTAP_ROUTE(router)                 \
  "endbr64\n"                                \
  "mov (%rsp), %rdx\n"                       \
  "sub $24, %rsp\n .cfi_def_cfa_offset 32\n" \
  "mov %rdi, (%rsp)\n mov %rsi, 8(%rsp)\n"   \
  "call " #router                            \
  "\n"                                       \
  "mov (%rsp), %rdi\n mov 8(%rsp), %rsi\n"   \
  "add $24, %rsp\n .cfi_def_cfa_offset 8\n"  \
  "test %rdx, %rdx\n jz 1f\n jmp *%rdx\n"    \
  "1: ret\n"

#elif defined(__aarch64__)

constexpr const char* kOldestGlibcVersion = "GLIBC_2.17";

#define GPUTAP_ALIAS(name, function) asm(".globl " name "\n.set " name ", %0" : : "S"(function))
// "hint 34" is "bti c", in a spelling that older assemblers take.
#define GPUTAP_ROUTE(router)                                                                        \
  "hint 34\n"                                                                                       \
  "stp x29, x30, [sp, -32]!\n .cfi_def_cfa_offset 32\n .cfi_offset 29, -32\n .cfi_offset 30, -24\n" \
  "stp x0, x1, [sp, 16]\n mov x2, x30\n"                                                            \
  "bl " #router                                                                                     \
  "\n"                                                                                              \
  "mov x16, x1\n cbz x16, 1f\n ldp x0, x1, [sp, 16]\n"                                              \
  "1: ldp x29, x30, [sp], 32\n .cfi_def_cfa_offset 0\n .cfi_restore 29\n .cfi_restore 30\n"         \
  "cbz x16, 2f\n br x16\n"                                                                          \
  "2: ret\n"

#else
#error "gputap's shim builds for x86-64 and aarch64"
#endif
