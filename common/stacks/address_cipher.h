/*
 * --preset stalls must not tell where a process's code lies, yet generated code is named by its
 * address. So such a frame holds its address encrypted, with a key that only the daemon has. Each
 * process gets a key of its own, so one's own frames tell nothing of another's.
 *
 * The cipher permutes 56 bits, which hold any user address: a Feistel network over SipHash-2-4.
 */
#pragma once

#include "common/base/macros.h"

struct address_key {
	uint64_t words[2];
};

/* SipHash-2-4 of the two words, as 16 little-endian bytes. */
uint64_t address_key_hash(const struct address_key *key, uint64_t first, uint64_t second);

struct address_key address_key_for_process(const struct address_key *daemons, int32_t pid,
					   uint64_t alive_ns);

uint64_t address_encrypt(const struct address_key *key, uint64_t address);
uint64_t address_decrypt(const struct address_key *key, uint64_t hidden);
