#include "daemon/triggers/save_limiter.h"

#include "common/base/clock.h"
#include "common/base/text.h"

#define NS_PER_HOUR (3600 * NS_PER_S)
/* However short --before is, a trace starts this long before the wait that fired. */
#define LEAD_IN_NS (100 * NS_PER_MS)
#define DAY_NS (24 * NS_PER_HOUR)
/* A kind may have had fewer traces than the day has left, and a rule this many times as many. */
#define RULE_SHARE 3
/* Version 1 had neither kinds nor recent saves. */
#define STORED_VERSION 2

/* The numbers that outlive the daemon, in their stored order. */
static const size_t stored_offsets[] = {
	offsetof(struct save_limiter, from_ns),	       offsetof(struct save_limiter, to_ns),
	offsetof(struct save_limiter, quiet_until_ns), offsetof(struct save_limiter, hour),
	offsetof(struct save_limiter, n_fired),	       offsetof(struct save_limiter, n_merged),
	offsetof(struct save_limiter, n_suppressed),   offsetof(struct save_limiter, n_saved),
	offsetof(struct save_limiter, n_failed),
};

static uint64_t add_time(uint64_t a_ns, uint64_t b_ns)
{
	return a_ns + MIN(b_ns, UINT64_MAX - a_ns);
}

void save_limiter_deinit(struct save_limiter *limiter)
{
	free(take_ptr(limiter->firings));
	limiter->n_firings = limiter->capacity = 0;
}

static uint64_t saves_in_last_day(struct save_limiter *limiter, uint64_t now_ns)
{
	uint64_t hour = now_ns / NS_PER_HOUR;
	for (uint64_t i = 1; i <= SAVE_LIMITER_HOURS && limiter->hour + i <= hour; i++)
		limiter->saves_in_hour[(limiter->hour + i) % SAVE_LIMITER_HOURS] = 0;
	limiter->hour = MAX(limiter->hour, hour);

	uint64_t sum = 0;
	array_foreach(count, limiter->saves_in_hour)
		sum += *count;
	return sum;
}

static bool is_manual(const struct firing *firing)
{
	return text_equal(firing->rule, MANUAL_RULE);
}

static bool is_guests(const struct save_limiter *limiter, const struct firing *firing)
{
	return is_manual(firing) && firing->kind != 0 && firing->kind != limiter->owner;
}

bool save_limiter_is_manual(const struct save_limiter *limiter)
{
	return limiter->n_firings > 0 && is_manual(limiter->firings);
}

bool save_limiter_is_guests(const struct save_limiter *limiter)
{
	for (size_t i = 0; i < limiter->n_firings; i++)
		if (!is_guests(limiter, &limiter->firings[i]))
			return false;
	return true;
}

static struct recent_save recent_save_of(const struct save_limiter *limiter,
					 const struct firing *firing)
{
	uint64_t rule = text_hash(firing->rule, strlen(firing->rule));
	return (struct recent_save){ is_guests(limiter, firing) ? ~rule : rule,
				     rule ^ firing->kind };
}

uint64_t save_limiter_quiet_until(const struct save_limiter *limiter, const struct firing *firing)
{
	uint64_t kind = recent_save_of(limiter, firing).kind, until_ns = limiter->quiet_until_ns;
	for (size_t i = 0; i < limiter->n_recent; i++)
		if (limiter->recent[i].kind == kind)
			until_ns = MAX(until_ns,
				       add_time(limiter->recent[i].to_ns, limiter->cooldown_ns));
	return until_ns;
}

static bool is_capped(struct save_limiter *limiter, const struct firing *firing)
{
	uint64_t n_left =
		clock_minus(limiter->saves_per_day, saves_in_last_day(limiter, firing->ts_ns));
	bool by_guest = is_guests(limiter, firing);
	if (!by_guest && limiter->sole_rule && text_equal(limiter->sole_rule, firing->rule))
		return n_left == 0;

	struct recent_save own = recent_save_of(limiter, firing);
	uint64_t n_of_rule = 0, n_of_kind = 0;
	for (size_t i = 0; i < limiter->n_recent; i++) {
		const struct recent_save *save = &limiter->recent[i];
		bool counts = save->is_counted && add_time(save->to_ns, DAY_NS) > firing->ts_ns;
		n_of_rule += counts && save->rule == own.rule;
		n_of_kind += counts && save->kind == own.kind;
	}
	return n_of_kind >= n_left || n_of_rule >= (by_guest ? 1 : RULE_SHARE) * n_left;
}

static void remember_kinds(struct save_limiter *limiter)
{
	size_t n_kept = 0;
	for (size_t i = 0; i < limiter->n_recent; i++) {
		struct recent_save save = limiter->recent[i];
		uint64_t life_ns = MAX(limiter->cooldown_ns, save.is_counted ? DAY_NS : 0);
		if (add_time(save.to_ns, life_ns) > limiter->to_ns)
			limiter->recent[n_kept++] = save;
	}
	limiter->n_recent = n_kept;

	for (size_t i = 0; i < limiter->n_firings; i++) {
		struct recent_save save = recent_save_of(limiter, &limiter->firings[i]);
		save.to_ns = limiter->to_ns;
		save.is_counted = i == 0;
		size_t earlier = 0;
		while (recent_save_of(limiter, &limiter->firings[earlier]).kind != save.kind)
			earlier++;
		if (earlier < i)
			continue;
		if (limiter->n_recent == RECENT_SAVES_MAX)
			memmove(limiter->recent, limiter->recent + 1,
				--limiter->n_recent * sizeof(save));
		limiter->recent[limiter->n_recent++] = save;
	}
}

static bool append(struct save_limiter *limiter, const struct firing *firing)
{
	if (limiter->n_firings == SAVE_FIRINGS_MAX ||
	    !array_reserve(limiter->firings, limiter->capacity, limiter->n_firings + 1))
		return false;
	limiter->firings[limiter->n_firings++] = *firing;
	return true;
}

static bool adds_nothing_to(const struct firing *firing, const struct firing *kept)
{
	return firing->tid == kept->tid && firing->kind == kept->kind &&
	       text_equal(firing->unit, kept->unit) &&
	       (firing->value_ns > 0 ? firing->value_ns <= kept->value_ns
				     : text_equal(firing->detail, kept->detail));
}

static void merge(struct save_limiter *limiter, const struct firing *firing)
{
	struct firing *mildest = NULL;
	size_t n_of_rule = 0;
	for (struct firing *kept = limiter->firings; kept < limiter->firings + limiter->n_firings;
	     kept++) {
		if (!text_equal(kept->rule, firing->rule))
			continue;
		if (adds_nothing_to(firing, kept))
			return;
		if (n_of_rule++ > 0 && (!mildest || kept->value_ns < mildest->value_ns))
			mildest = kept;
	}
	if (n_of_rule < SAVE_FIRINGS_PER_RULE)
		append(limiter, firing);
	else if (firing->value_ns > mildest->value_ns)
		*mildest = *firing;
}

/*
 * A trace that was only asked for becomes that of the first incident in it, if that could have had
 * its own: it is listed under the incident, and goes on for as long after it.
 */
static bool take_over(struct save_limiter *limiter, const struct firing *firing)
{
	if (is_manual(firing) || !save_limiter_is_manual(limiter) ||
	    firing->ts_ns < save_limiter_quiet_until(limiter, firing) ||
	    is_capped(limiter, firing) || !append(limiter, firing))
		return false;
	memmove(limiter->firings + 1, limiter->firings, (limiter->n_firings - 1) * sizeof(*firing));
	limiter->firings[0] = *firing;
	limiter->to_ns = MAX(limiter->to_ns, add_time(firing->ts_ns, limiter->after_ns));
	return true;
}

static enum verdict decide(struct save_limiter *limiter, const struct firing *firing)
{
	uint64_t cause_ns = firing->value_ns > 0 ? add_time(firing->value_ns, LEAD_IN_NS) : 0;
	uint64_t from_ns = clock_minus(firing->ts_ns, MAX(limiter->before_ns, cause_ns));
	if (limiter->n_firings > 0) {
		if (!take_over(limiter, firing))
			merge(limiter, firing);
		limiter->from_ns = MIN(limiter->from_ns, from_ns);
		limiter->to_ns = MAX(limiter->to_ns, add_time(firing->ts_ns, 1));
		return VERDICT_MERGED;
	}

	if (firing->ts_ns < save_limiter_quiet_until(limiter, firing))
		return VERDICT_COOLDOWN;
	if (is_capped(limiter, firing))
		return VERDICT_CAPPED;
	if (!append(limiter, firing))
		return VERDICT_NO_MEMORY;
	limiter->from_ns = from_ns;
	limiter->to_ns = add_time(firing->ts_ns, limiter->after_ns);
	return VERDICT_OPENED;
}

enum verdict save_limiter_offer(struct save_limiter *limiter, const struct firing *firing)
{
	enum verdict verdict = decide(limiter, firing);
	limiter->n_fired++;
	if (verdict == VERDICT_MERGED)
		limiter->n_merged++;
	else if (verdict != VERDICT_OPENED)
		limiter->n_suppressed++;
	return verdict;
}

void save_limiter_count_unseen(struct save_limiter *limiter, uint64_t n)
{
	limiter->n_fired += n;
	*(limiter->n_firings > 0 ? &limiter->n_merged : &limiter->n_suppressed) += n;
}

void save_limiter_close(struct save_limiter *limiter)
{
	remember_kinds(limiter);
	save_limiter_deinit(limiter);
	saves_in_last_day(limiter, limiter->to_ns);
	limiter->saves_in_hour[limiter->hour % SAVE_LIMITER_HOURS]++;
}

void save_limiter_settle(struct save_limiter *limiter, uint64_t to_ns, bool is_written)
{
	if (is_written) {
		limiter->n_saved++;
		return;
	}
	limiter->n_failed++;
	size_t n_kept = 0;
	for (size_t i = 0; i < limiter->n_recent; i++)
		if (limiter->recent[i].to_ns != to_ns)
			limiter->recent[n_kept++] = limiter->recent[i];
	limiter->n_recent = n_kept;

	/* It was counted in the hour of its end, or in a later one if that had begun. */
	uint64_t first =
		MAX(to_ns / NS_PER_HOUR, clock_minus(limiter->hour, SAVE_LIMITER_HOURS - 1));
	for (uint64_t hour = first; hour <= limiter->hour; hour++) {
		if (limiter->saves_in_hour[hour % SAVE_LIMITER_HOURS] > 0) {
			limiter->saves_in_hour[hour % SAVE_LIMITER_HOURS]--;
			break;
		}
	}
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

void save_limiter_store(const struct save_limiter *limiter, struct buffer *out)
{
	store_number(out, STORED_VERSION);
	array_foreach(offset, stored_offsets)
		buffer_put(out, (const char *)limiter + *offset, sizeof(uint64_t));
	array_foreach(count, limiter->saves_in_hour)
		store_number(out, *count);
	store_number(out, limiter->n_recent);
	for (size_t i = 0; i < limiter->n_recent; i++) {
		store_number(out, limiter->recent[i].rule);
		store_number(out, limiter->recent[i].kind);
		store_number(out, limiter->recent[i].to_ns);
		store_number(out, limiter->recent[i].is_counted);
	}

	for (const struct firing *f = limiter->firings;
	     f && f < limiter->firings + limiter->n_firings; f++) {
		store_number(out, f->kind);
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

static bool load_firing(struct save_limiter *limiter, struct reader *stored, uint64_t version)
{
	struct firing f = { .kind = version > 1 ? reader_u64(stored) : 0 };
	f.ts_ns = reader_u64(stored);
	f.value_ns = reader_u64(stored);
	f.tid = (int32_t)reader_u64(stored);
	f.pid = (int32_t)reader_u64(stored);
	return load_text(stored, f.rule, sizeof(f.rule)) &&
	       load_text(stored, f.detail, sizeof(f.detail)) &&
	       load_text(stored, f.comm, sizeof(f.comm)) &&
	       load_text(stored, f.unit, sizeof(f.unit)) &&
	       load_text(stored, f.span_id, sizeof(f.span_id)) && append(limiter, &f);
}

bool save_limiter_load(struct save_limiter *limiter, struct reader stored)
{
	assert(!limiter->firings);
	struct save_limiter loaded = *limiter;
	uint64_t version = reader_u64(&stored);
	bool ok = version >= 1 && version <= STORED_VERSION;
	array_foreach(offset, stored_offsets) {
		uint64_t number = reader_u64(&stored);
		memcpy((char *)&loaded + *offset, &number, sizeof(number));
	}
	array_foreach(count, loaded.saves_in_hour)
		*count = (uint32_t)reader_u64(&stored);
	uint64_t n_recent = version > 1 ? reader_u64(&stored) : 0;
	ok = ok && n_recent <= RECENT_SAVES_MAX;
	for (loaded.n_recent = 0; ok && loaded.n_recent < n_recent; loaded.n_recent++) {
		struct recent_save *save = &loaded.recent[loaded.n_recent];
		save->rule = reader_u64(&stored);
		save->kind = reader_u64(&stored);
		save->to_ns = reader_u64(&stored);
		save->is_counted = reader_u64(&stored);
	}
	while (ok && reader_left(&stored) > 0)
		ok = load_firing(&loaded, &stored, version);

	if (!ok || reader_failed(&stored) || loaded.from_ns > loaded.to_ns) {
		save_limiter_deinit(&loaded);
		return false;
	}
	*limiter = loaded;
	return true;
}
