#include "daemon/notice/suspicions.h"

#include "common/base/clock.h"

#define SIGN_KINDS 3
#define LENGTH_CLASS_MAX 15
#define DISMISSED_FOR_NS (1800 * NS_PER_S)

static struct suspect *suspect_of(struct suspicions *suspicions, int32_t tid, unsigned kind)
{
	return &suspicions->suspects[((uint32_t)tid * SIGN_KINDS + kind) % SUSPECT_THREADS];
}

void suspicion_batch_clear(struct suspicion_batch *batch)
{
	batch->n_certain = batch->n_overflowed = batch->n_raised = 0;
	batch->from_ns = batch->first_ns = batch->first_certain_ns = 0;
	batch->grade = SIGN_DOUBTFUL;
}

static void raise_suspicion(struct suspicion_batch *batch, enum sign_grade grade, uint64_t from_ns,
			    uint64_t now_ns)
{
	batch->from_ns = batch->first_ns ? MIN(batch->from_ns, from_ns) : from_ns;
	batch->first_ns = batch->first_ns ?: now_ns;
	batch->grade = MAX(batch->grade, grade);
	batch->n_raised += grade != SIGN_DOUBTFUL;
}

static void keep_certain(struct suspicion_batch *batch, const struct stall_sign *sign)
{
	raise_suspicion(batch, sign->grade, sign->from_ns, sign->to_ns);
	batch->first_certain_ns = batch->first_certain_ns ?: sign->to_ns;
	for (size_t i = batch->n_certain; i-- > 0;) {
		struct stall_sign *kept = &batch->certain[i];
		if (kept->tid != sign->tid)
			continue;
		if (!kept->goes_on || sign->grade == SIGN_KILLED || sign->from_ns > kept->to_ns)
			break;
		uint64_t from_ns = MIN(kept->from_ns, sign->from_ns);
		*kept = *sign;
		kept->from_ns = from_ns;
		kept->lost_ns = sign->to_ns - from_ns;
		return;
	}
	if (batch->n_certain < SUSPICIONS_MAX)
		batch->certain[batch->n_certain++] = *sign;
	else
		batch->n_overflowed++;
}

/* How often a length is the double of the least. Sampled pieces may fall a little short of it. */
static int length_class(const struct suspicions *suspicions, unsigned kind, uint64_t lost_ns)
{
	uint64_t least_ns = suspicions->min_ns * (kind == SIGN_RUN ? 2 : 1) / 4 * 3;
	uint64_t times = lost_ns / least_ns;
	return times ? MIN(63 - __builtin_clzll(times), LENGTH_CLASS_MAX) : -1;
}

static bool is_dismissed(struct suspect *suspect, int class, uint64_t now_ns)
{
	if (now_ns > suspect->raised_ns + DISMISSED_FOR_NS)
		suspect->raised_once = suspect->raised_twice = 0;
	uint16_t bit = (uint16_t)(1U << class);
	if (suspect->raised_twice & bit)
		return true;
	suspect->raised_twice |= suspect->raised_once & bit;
	suspect->raised_once |= bit;
	suspect->raised_ns = now_ns;
	return false;
}

bool suspicions_add(struct suspicions *suspicions, const struct stall_sign *sign)
{
	if (sign->grade == SIGN_KILLED ||
	    (sign->grade == SIGN_CERTAIN && sign->lost_ns >= suspicions->min_ns)) {
		keep_certain(&suspicions->batch, sign);
		return true;
	}

	struct suspect *suspect = suspect_of(suspicions, sign->tid, sign->kind);
	if (suspect->tid != sign->tid || suspect->kind != sign->kind)
		*suspect = (struct suspect){ .tid = sign->tid, .kind = sign->kind };
	/* A sampled sleep stands for more time than it took. */
	uint64_t from_ns = MIN(sign->from_ns, clock_minus(sign->to_ns, sign->lost_ns));
	bool is_whole = sign->kind == SIGN_SLEEP && sign->grade == SIGN_DOUBTFUL;
	if (is_whole || from_ns > suspect->to_ns + suspicions->min_ns / 2) {
		suspect->from_ns = from_ns;
		suspect->lost_ns = 0;
		suspect->grade = SIGN_DOUBTFUL;
	}

	int before = length_class(suspicions, sign->kind, suspect->lost_ns);
	suspect->lost_ns += sign->lost_ns;
	suspect->to_ns = sign->to_ns;
	suspect->grade = MAX(suspect->grade, MIN(sign->grade, SIGN_FIRM));
	int class = length_class(suspicions, sign->kind, suspect->lost_ns);
	if (class <= before || is_dismissed(suspect, class, sign->to_ns))
		return false;
	raise_suspicion(&suspicions->batch, suspect->grade, suspect->from_ns, sign->to_ns);
	return true;
}

void suspicions_confirm(struct suspicions *suspicions, int32_t tid)
{
	for (unsigned kind = 0; kind < SIGN_KINDS; kind++) {
		struct suspect *suspect = suspect_of(suspicions, tid, kind);
		if (suspect->tid == tid)
			suspect->raised_once = suspect->raised_twice = 0;
	}
}
