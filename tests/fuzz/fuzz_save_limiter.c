/* The triggers' state, as an earlier daemon stored it. */
#include "daemon/triggers/save_limiter.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_(gate_deinit) struct gate gate = { .after_ns = 1, .saves_per_day = 3 };
	if (gate_load(&gate, reader_over(bytes, size))) {
		struct firing firing = { .ts_ns = NS_PER_S, .value_ns = 1, .rule = "manual" };
		gate_offer(&gate, &firing);
		gate_close(&gate, true);
	}
	return 0;
}
