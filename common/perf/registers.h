/* The user registers that a sample holds for unwinding, on this architecture. */
#pragma once

#include "common/base/macros.h"

/* Registers go by their DWARF numbers. UNWIND_PERF_ORDER has those in the order of a sample. */
#if defined(__x86_64__)
#define UNWIND_SUPPORTED true
#define UNWIND_REGISTERS 17
#define UNWIND_FP 6
#define UNWIND_SP 7
#define UNWIND_PC 16
#define UNWIND_PERF_MASK UINT64_C(0xff01ff)
#define UNWIND_PERF_ORDER(i) ((i) < 9 ? (unsigned)"\0\3\2\1\4\5\6\7\20"[i] : (i)-1)
#define UNWIND_ADDRESS_MASK UINT64_MAX
#else
#if defined(__aarch64__)
#define UNWIND_SUPPORTED true
#else
#define UNWIND_SUPPORTED false
#endif
#define UNWIND_REGISTERS 33
#define UNWIND_FP 29
#define UNWIND_SP 31
#define UNWIND_PC 32
#define UNWIND_PERF_MASK UINT64_C(0x1ffffffff)
#define UNWIND_PERF_ORDER(i) (i)
#define UNWIND_ADDRESS_MASK ((UINT64_C(1) << 48) - 1) /* without a pointer's signature */
#endif
