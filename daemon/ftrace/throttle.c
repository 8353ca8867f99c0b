#include "daemon/ftrace/throttle.h"

bool throttle_update(struct throttle *throttle, uint64_t rate, uint64_t n_total, uint64_t now_ns)
{
	double elapsed_s = (double)(now_ns - throttle->seen_ns) / NS_PER_S;
	double overdrawn = throttle->overdrawn + (double)(n_total - throttle->n_seen) -
			   elapsed_s * (double)rate;
	double most = (double)rate * (1 + (double)THROTTLE_PAUSE_MAX_NS / NS_PER_S);

	*throttle = (struct throttle){ n_total, now_ns, MAX(0, MIN(overdrawn, most)) };
	return throttle->overdrawn > (double)rate;
}
