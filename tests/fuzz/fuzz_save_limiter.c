/* The triggers' state, as an earlier daemon stored it. */
#include "daemon/triggers/save_limiter.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	_cleanup_(save_limiter_deinit) struct save_limiter limiter = { .after_ns = 1,
								       .saves_per_day = 3 };
	if (save_limiter_load(&limiter, reader_over(bytes, size))) {
		struct firing firing = { .ts_ns = NS_PER_S, .value_ns = 1, .rule = "manual" };
		save_limiter_offer(&limiter, &firing);
		save_limiter_close(&limiter);
		save_limiter_settle(&limiter, limiter.to_ns, true);
	}
	return 0;
}
