/* What abi_witness.bpf.c reports. */
#pragma once

#include <linux/types.h>

#define ABI_WITNESS_RING_BYTES (512 * 1024)

/* From this call on, a thread's calls are 32-bit ones, or no longer are. */
struct abi_change {
	__u64 ts_ns;
	__s32 tid, number;
	__u32 is_compat;
};

/* Changes between these times found the ring full. The daemon clears the first. */
struct abi_loss {
	__u64 from_ns, to_ns;
};
