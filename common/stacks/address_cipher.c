#include "common/stacks/address_cipher.h"

#define HALF_BITS 28
#define HALF_MASK ((UINT64_C(1) << HALF_BITS) - 1)
#define ROUNDS 10

static uint64_t rotate(uint64_t word, unsigned bits)
{
	return word << bits | word >> (64 - bits);
}

static void stir(uint64_t v[static 4], unsigned n_rounds)
{
	while (n_rounds-- > 0) {
		v[0] += v[1];
		v[2] += v[3];
		v[1] = rotate(v[1], 13) ^ v[0];
		v[3] = rotate(v[3], 16) ^ v[2];
		v[2] += v[1];
		v[0] = rotate(v[0], 32) + v[3];
		v[1] = rotate(v[1], 17) ^ v[2];
		v[3] = rotate(v[3], 21) ^ v[0];
		v[2] = rotate(v[2], 32);
	}
}

uint64_t address_key_hash(const struct address_key *key, uint64_t first, uint64_t second)
{
	uint64_t v[] = { key->words[0] ^ 0x736f6d6570736575, key->words[1] ^ 0x646f72616e646f6d,
			 key->words[0] ^ 0x6c7967656e657261, key->words[1] ^ 0x7465646279746573 };
	const uint64_t blocks[] = { first, second, UINT64_C(16) << 56 };
	array_foreach(block, blocks) {
		v[3] ^= *block;
		stir(v, 2);
		v[0] ^= *block;
	}
	v[2] ^= 0xff;
	stir(v, 4);
	return v[0] ^ v[1] ^ v[2] ^ v[3];
}

struct address_key address_key_for_process(const struct address_key *daemons, int32_t pid,
					   uint64_t alive_ns)
{
	uint64_t process = (uint64_t)(uint32_t)pid << 1;
	return (struct address_key){ { address_key_hash(daemons, process, alive_ns),
				       address_key_hash(daemons, process | 1, alive_ns) } };
}

uint64_t address_encrypt(const struct address_key *key, uint64_t address)
{
	uint64_t halves[] = { address & HALF_MASK, address >> HALF_BITS & HALF_MASK };
	for (unsigned round = 0; round < ROUNDS; round++)
		halves[round & 1] ^= address_key_hash(key, round, halves[~round & 1]) & HALF_MASK;
	return halves[1] << HALF_BITS | halves[0];
}

uint64_t address_decrypt(const struct address_key *key, uint64_t hidden)
{
	uint64_t halves[] = { hidden & HALF_MASK, hidden >> HALF_BITS & HALF_MASK };
	for (unsigned round = ROUNDS; round-- > 0;)
		halves[round & 1] ^= address_key_hash(key, round, halves[~round & 1]) & HALF_MASK;
	return halves[1] << HALF_BITS | halves[0];
}
