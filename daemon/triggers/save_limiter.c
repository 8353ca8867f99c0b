#include "daemon/triggers/save_limiter.h"

#include "common/base/clock.h"
#include "common/base/text.h"

#define NS_PER_HOUR (3600 * NS_PER_S)
/* However short --before is, a trace starts this long before the wait that fired. */
#define LEAD_IN_NS (100 * NS_PER_MS)
#define STORED_VERSION 1

/* The numbers that outlive the daemon, in their stored order. */
static const size_t stored_offsets[] = {
	offsetof(struct gate, from_ns),	       offsetof(struct gate, to_ns),
	offsetof(struct gate, quiet_until_ns), offsetof(struct gate, hour),
	offsetof(struct gate, n_fired),	       offsetof(struct gate, n_merged),
	offsetof(struct gate, n_suppressed),   offsetof(struct gate, n_saved),
	offsetof(struct gate, n_failed),
};

static uint64_t add_time(uint64_t a_ns, uint64_t b_ns)
{
	return a_ns + MIN(b_ns, UINT64_MAX - a_ns);
}

void gate_deinit(struct gate *gate)
{
	free(take_ptr(gate->firings));
	gate->n_firings = gate->capacity = 0;
}

static uint64_t saves_in_last_day(struct gate *gate, uint64_t now_ns)
{
	uint64_t hour = now_ns / NS_PER_HOUR;
	for (uint64_t i = 1; i <= GATE_HOURS && gate->hour + i <= hour; i++)
		gate->saves_in_hour[(gate->hour + i) % GATE_HOURS] = 0;
	gate->hour = MAX(gate->hour, hour);

	uint64_t sum = 0;
	array_foreach(count, gate->saves_in_hour)
		sum += *count;
	return sum;
}

static bool append(struct gate *gate, const struct firing *firing)
{
	if (gate->n_firings == GATE_FIRINGS_MAX ||
	    !array_reserve(gate->firings, gate->capacity, gate->n_firings + 1))
		return false;
	gate->firings[gate->n_firings++] = *firing;
	return true;
}

static bool adds_nothing_to(const struct firing *firing, const struct firing *kept)
{
	return firing->tid == kept->tid && text_equal(firing->unit, kept->unit) &&
	       (firing->value_ns > 0 ? firing->value_ns <= kept->value_ns
				     : text_equal(firing->detail, kept->detail));
}

static void merge(struct gate *gate, const struct firing *firing)
{
	struct firing *mildest = NULL;
	size_t n_of_rule = 0;
	for (struct firing *kept = gate->firings; kept < gate->firings + gate->n_firings; kept++) {
		if (!text_equal(kept->rule, firing->rule))
			continue;
		if (adds_nothing_to(firing, kept))
			return;
		if (n_of_rule++ > 0 && (!mildest || kept->value_ns < mildest->value_ns))
			mildest = kept;
	}
	if (n_of_rule < GATE_FIRINGS_PER_RULE)
		append(gate, firing);
	else if (firing->value_ns > mildest->value_ns)
		*mildest = *firing;
}

static enum verdict decide(struct gate *gate, const struct firing *firing)
{
	uint64_t cause_ns = firing->value_ns > 0 ? add_time(firing->value_ns, LEAD_IN_NS) : 0;
	uint64_t from_ns = clock_minus(firing->ts_ns, MAX(gate->before_ns, cause_ns));
	if (gate->n_firings > 0) {
		merge(gate, firing);
		gate->from_ns = MIN(gate->from_ns, from_ns);
		gate->to_ns = MAX(gate->to_ns, add_time(firing->ts_ns, 1));
		return VERDICT_MERGED;
	}

	if (firing->ts_ns < gate->quiet_until_ns)
		return VERDICT_COOLDOWN;
	if (saves_in_last_day(gate, firing->ts_ns) >= gate->saves_per_day)
		return VERDICT_CAPPED;
	if (!append(gate, firing))
		return VERDICT_NO_MEMORY;
	gate->from_ns = from_ns;
	gate->to_ns = add_time(firing->ts_ns, gate->after_ns);
	return VERDICT_OPENED;
}

enum verdict gate_offer(struct gate *gate, const struct firing *firing)
{
	enum verdict verdict = decide(gate, firing);
	gate->n_fired++;
	if (verdict == VERDICT_MERGED)
		gate->n_merged++;
	else if (verdict != VERDICT_OPENED)
		gate->n_suppressed++;
	return verdict;
}

void gate_count_unseen(struct gate *gate, uint64_t n)
{
	gate->n_fired += n;
	*(gate->n_firings > 0 ? &gate->n_merged : &gate->n_suppressed) += n;
}

void gate_close(struct gate *gate, bool saved)
{
	gate_deinit(gate);
	gate->quiet_until_ns = add_time(gate->to_ns, gate->cooldown_ns);
	if (!saved) {
		gate->n_failed++;
		return;
	}
	gate->n_saved++;
	saves_in_last_day(gate, gate->to_ns);
	gate->saves_in_hour[gate->hour % GATE_HOURS]++;
}

static void store_number(struct buffer *out, uint64_t number)
{
	buffer_put(out, &number, sizeof(number));
}

static void store_text(struct buffer *out, const char *text)
{
	store_number(out, strlen(text));
	buffer_put_text(out, text);
}

void gate_store(const struct gate *gate, struct buffer *out)
{
	store_number(out, STORED_VERSION);
	array_foreach(offset, stored_offsets)
		buffer_put(out, (const char *)gate + *offset, sizeof(uint64_t));
	array_foreach(count, gate->saves_in_hour)
		store_number(out, *count);

	for (const struct firing *f = gate->firings; f && f < gate->firings + gate->n_firings;
	     f++) {
		store_number(out, f->ts_ns);
		store_number(out, f->value_ns);
		store_number(out, (uint64_t)f->tid);
		store_number(out, (uint64_t)f->pid);
		store_text(out, f->rule);
		store_text(out, f->detail);
		store_text(out, f->comm);
		store_text(out, f->unit);
		store_text(out, f->span_id);
	}
}

/* `to` is zeroed. */
static bool load_text(struct reader *stored, char *to, size_t to_bytes)
{
	uint64_t size = reader_u64(stored);
	const void *bytes = size < to_bytes ? reader_bytes(stored, size) : NULL;
	if (bytes)
		memcpy(to, bytes, size);
	return bytes;
}

static bool load_firing(struct gate *gate, struct reader *stored)
{
	struct firing f = { 0 };
	f.ts_ns = reader_u64(stored);
	f.value_ns = reader_u64(stored);
	f.tid = (int32_t)reader_u64(stored);
	f.pid = (int32_t)reader_u64(stored);
	return load_text(stored, f.rule, sizeof(f.rule)) &&
	       load_text(stored, f.detail, sizeof(f.detail)) &&
	       load_text(stored, f.comm, sizeof(f.comm)) &&
	       load_text(stored, f.unit, sizeof(f.unit)) &&
	       load_text(stored, f.span_id, sizeof(f.span_id)) && append(gate, &f);
}

bool gate_load(struct gate *gate, struct reader stored)
{
	assert(!gate->firings);
	struct gate loaded = *gate;
	bool ok = reader_u64(&stored) == STORED_VERSION;
	array_foreach(offset, stored_offsets) {
		uint64_t number = reader_u64(&stored);
		memcpy((char *)&loaded + *offset, &number, sizeof(number));
	}
	array_foreach(count, loaded.saves_in_hour)
		*count = (uint32_t)reader_u64(&stored);
	while (ok && reader_left(&stored) > 0)
		ok = load_firing(&loaded, &stored);

	if (!ok || reader_failed(&stored) || loaded.from_ns > loaded.to_ns) {
		gate_deinit(&loaded);
		return false;
	}
	*gate = loaded;
	return true;
}
