#include "common/ftrace/transcoder.h"

#include "common/base/text.h"
#include "common/ftrace/chunker.h"
#include "common/ftrace/plan.h"

#define OPEN_CHUNKS_BYTES (8 * MIB)
/* Below this, each chunk's fresh start in zstd shows in the cost and in the size. */
#define CHUNK_SMALLEST_BYTES (64 * KIB)

/* A CPU with this many records between two flushes keeps its buffers. */
#define BUSY_RECORDS 8192

struct transcoder {
	struct chunker chunker;
	struct transcoder_setup setup;
	struct transcoder_counts counts;
	uint64_t n_flushed_records, n_timed_records; /* the latter since the last flush */
	uint64_t merged_floor_ns; /* the time of the last record from a page, or the end of a gap */
	uint64_t merged_due_ns; /* when to call feed_merged() again */
	uint64_t all_native_ns; /* system calls from this time on need no look at their numbering */
	uint64_t known_ns; /* all is accounted for up to here */
	bool follows_damage; /* the gap lasts until the next good page */

	/* For PATH_VALUES. */
	struct value *values;
	struct buffer scratch;
};

size_t transcoder_chunk_bytes(unsigned n_cpus)
{
	size_t share = OPEN_CHUNKS_BYTES / MAX(n_cpus, 1);
	return MIN(MAX(share, CHUNK_SMALLEST_BYTES), CHUNK_DEFAULT_BYTES);
}

struct transcoder *transcoder_new(const struct transcoder_setup *setup)
{
	struct transcoder *transcoder = malloc(sizeof(*transcoder));
	if (!transcoder)
		return NULL;

	*transcoder = (struct transcoder){ .setup = *setup, .known_ns = setup->since_ns };
	chunker_init(&transcoder->chunker, setup->cpu, setup->resumed ? PAST_UNKNOWN : PAST_NONE,
		     setup->compression, setup->sink, setup->chunk_bytes);
	return transcoder;
}

void transcoder_free(struct transcoder *transcoder)
{
	if (!transcoder)
		return;
	chunker_deinit(&transcoder->chunker);
	free(transcoder->values);
	buffer_deinit(&transcoder->scratch);
	free(transcoder);
}

const struct transcoder_counts *transcoder_counts(const struct transcoder *transcoder)
{
	return &transcoder->counts;
}

static _hot_inline_ struct event_head read_head(const uint8_t *record, uint64_t ts_ns)
{
	return (struct event_head){
		.ts_ns = ts_ns,
		.tid = (int32_t)load_u32(record + USUAL_TID_OFFSET),
		.context = load_u16(record + USUAL_CONTEXT_OFFSET),
	};
}

/* Each take_*() gives false, having added nothing, if the record needs a slower path. */

static _hot_inline_ bool take_switch(struct bundle_writer *bundle, const struct plan *plan,
				     const uint8_t *record, uint64_t ts_ns)
{
	if (unlikely(!bundle_takes_compact(bundle, ts_ns)))
		return false;

	bundle_add_switch(bundle, read_head(record, ts_ns),
			  (const void *)(record + plan->task_offset),
			  load_u64(record + plan->other_offset),
			  (const void *)(record + plan->next_offset), 0);
	return true;
}

static _hot_inline_ bool take_waking(struct bundle_writer *bundle, const struct plan *plan,
				     const uint8_t *record, uint64_t ts_ns)
{
	struct event_head head = read_head(record, ts_ns);
	const struct sched_task *woken = (const void *)(record + plan->task_offset);
	int32_t cpu = (int32_t)load_u32(record + plan->other_offset);
	if (!bundle_takes_waking(bundle, head, woken->prio, cpu))
		return false;

	bundle_use_type(bundle, plan->entry, TAG_EVENT_WAKING);
	bundle_add_waking(bundle, head, woken, cpu, 0);
	return true;
}

static uint8_t *store_symbol(struct transcoder *transcoder, uint8_t *at,
			     const struct source *source, uint64_t address)
{
	/* One address has two texts: with its offset, and without. */
	struct bundle_writer *bundle = &transcoder->chunker.bundle;
	uint64_t key = address << 1 | source->is_function;
	bool has_key = (uint64_t)((int64_t)key >> 1) == address;
	const struct interned *symbol = has_key ? id_map_get(&bundle->iids_by_address, key) : NULL;
	if (likely(symbol))
		return store_varint(at, symbol->id);

	struct buffer *text = &transcoder->scratch;
	buffer_clear(text);
	source_put_symbol(source, address, text);
	symbol = interner_add(&bundle->payload.symbols, text->data, text->size, NULL);
	if (text->failed || !symbol ||
	    (has_key && !id_map_put(&bundle->iids_by_address, key, (void *)symbol)))
		return NULL;
	return store_varint(at, symbol->id);
}

static uint8_t *store_text(uint8_t *at, const uint8_t *text, size_t size, bool must_be_utf8)
{
	uint8_t all_bits = 0;
	at = store_varint(at, size);
	for (size_t i = 0; i < size; i++)
		all_bits |= at[i] = text[i];
	return must_be_utf8 && all_bits >= 0x80 && !text_is_utf8(text, size) ? NULL : at + size;
}

static uint8_t *store_constant(uint8_t *at, const struct source *source, uint64_t address)
{
	const char *text = printk_formats_find(source->strings, address);
	size_t size = text ? strlen(text) : SIZE_MAX;
	return size <= CONSTANT_MAX_BYTES ? store_text(at, (const uint8_t *)text, size, true)
					  : NULL;
}

static _hot_inline_ uint64_t load_integer(const struct step *step, const uint8_t *record)
{
	return (uint64_t)((int64_t)load_u64(record + step->word_offset) >> step->shift) &
	       step->mask;
}

/* Any step but the two commonest. NULL if the record needs PATH_VALUES. */
static _not_inline_ uint8_t *store_other(struct transcoder *transcoder, uint8_t *at,
					 const struct step *step, struct record record)
{
	struct reader bytes;
	switch (step->action) {
	case STEP_THREAD:
		bundle_mention(&transcoder->chunker.bundle,
			       (int32_t)load_integer(step, record.bytes));
		return store_varint(at, load_integer(step, record.bytes));
	case STEP_DEVICE:
		return store_varint(at, device_to_user((uint32_t)load_integer(step, record.bytes)));
	case STEP_SYMBOL:
		return store_symbol(transcoder, at, step->source, load_integer(step, record.bytes));
	case STEP_CONSTANT:
		return store_constant(at, step->source, load_integer(step, record.bytes));
	default:
		if (!source_locate(step->source, record, &bytes))
			return NULL;
		return store_text(at, bytes.at, reader_left(&bytes), step->action == STEP_STRING);
	}
}

static _hot_inline_ uint8_t *store_repeated(uint8_t *at, const struct step *step,
					    const uint8_t *record)
{
	uint16_t key = step->key;
	size_t key_bytes = step->key_bytes;
	const uint8_t *element = record + step->word_offset;
	for (const uint8_t *end = element + 8 * (size_t)step->n_elements; element < end;
	     element += 8) {
		store_u16(at, key);
		at = store_varint(at + key_bytes, load_u64(element));
	}
	return at;
}

static _not_inline_ bool take_steps(struct transcoder *transcoder, const struct plan *plan,
				    struct record record, uint64_t ts_ns)
{
	struct bundle_writer *bundle = &transcoder->chunker.bundle;
	struct event_head head = read_head(record.bytes, ts_ns);
	size_t max_bytes =
		plan->fixed_max_bytes + (size_t)plan->n_texts * (record.size + CONSTANT_MAX_BYTES);
	uint8_t *payload = bundle_begin_event(bundle, head, plan->key, max_bytes);
	if (unlikely(!payload))
		return false;

	uint8_t *at = payload;
	for (const struct step *step = plan->steps, *end = plan->steps_end; step < end; step++) {
		store_u16(at, step->key);
		if (likely(step->action == STEP_INTEGER)) {
			at = store_varint(at + step->key_bytes, load_integer(step, record.bytes));
		} else if (step->action == STEP_REPEATED) {
			at = store_repeated(at, step, record.bytes);
		} else {
			at = store_other(transcoder, at + step->key_bytes, step, record);
			if (!at)
				return false;
		}
	}

	bundle_end_event(bundle, head, payload, at, 0);
	if (plan->typed_tag)
		bundle_use_type(bundle, plan->entry, plan->typed_tag);
	return true;
}

static uint64_t convert_time(const struct transcoder_setup *setup, uint64_t raw)
{
	return setup->convert_time ? setup->convert_time(setup->userdata, raw) : raw;
}

/* The record's type, which for a system call depends on how it is numbered. */
static const struct catalog_entry *entry_of(const struct transcoder *transcoder,
					    const struct plan *plan, const uint8_t *record,
					    uint64_t ts_ns)
{
	if (!plan->by_abi[SYSCALL_ABI_NATIVE])
		return plan->entry;
	uint64_t all_bits = 0;
	for (size_t i = 0; plan->arguments_offset && i < SYSCALL_ARGUMENTS; i++)
		all_bits |= load_u64(record + plan->arguments_offset + 8 * i);

	struct syscall_record call = {
		.ts_ns = ts_ns,
		.tid = (int32_t)load_u32(record + plan->tid_offset),
		.number = (int64_t)load_u64(record + plan->number_offset),
		.is_entry = plan->arguments_offset != 0,
		.has_wide_argument = all_bits > UINT32_MAX,
	};
	return plan->by_abi[abi_history_classify(transcoder->setup.plans->abis, &call)];
}

/* Takes any record, whether or not it has a plan. */
static _not_inline_ void take_values(struct transcoder *transcoder, struct chunk_codec *codec,
				     const struct plan *plan, struct record record,
				     uint64_t raw_time)
{
	struct chunker *chunker = &transcoder->chunker;
	uint64_t ts_ns = convert_time(&transcoder->setup, raw_time);
	if (transcoder->setup.lifetimes_only && !(plan && plan->entry->note_kind))
		return;
	if (!transcoder->values)
		transcoder->values =
			calloc(transcoder->setup.plans->n_fields_max + 1, sizeof(struct value));

	if (!plan || record.size < plan->min_record_bytes || !transcoder->values ||
	    !sources_read(plan->sources, plan->entry->type.n_fields, record, &transcoder->scratch,
			  transcoder->values)) {
		chunker_skip_record(chunker, ts_ns);
		return;
	}

	struct event event = {
		.ts_ns = ts_ns,
		.tid = (int32_t)load_u32(record.bytes + plan->tid_offset),
		.flags = record.bytes[plan->flags_offset] & plan->context_mask,
		.preempt_count = record.bytes[plan->preempt_offset] & plan->context_mask >> 8,
		.type = &entry_of(transcoder, plan, record.bytes, ts_ns)->type,
		.values = transcoder->values,
	};
	chunker_add(chunker, &event);

	/*
	 * A stack as text is many times its record, so waiting for the page's end may be too late.
	 */
	if (chunker->bundle.out.size >= 2 * chunker->chunk_bytes)
		chunker_seal(chunker, codec);
}

static _hot_inline_ bool take_short_cut(struct transcoder *transcoder, const struct plan *plan,
					struct record record, uint64_t ts_ns)
{
	struct bundle_writer *bundle = &transcoder->chunker.bundle;
	if (unlikely(record.size < plan->min_record_bytes || !bundle_has_room(bundle)))
		return false;
	if (plan->path == PATH_SWITCH)
		return take_switch(bundle, plan, record.bytes, ts_ns);
	if (plan->path == PATH_WAKING && take_waking(bundle, plan, record.bytes, ts_ns))
		return true;
	return plan->path != PATH_VALUES &&
	       (ts_ns >= transcoder->all_native_ns ||
		entry_of(transcoder, plan, record.bytes, ts_ns) == plan->entry) &&
	       take_steps(transcoder, plan, record, ts_ns);
}

static _not_inline_ void take_merged(struct transcoder *transcoder, struct chunk_codec *codec,
				     uint64_t last_ns, uint64_t until_ns)
{
	const struct transcoder_setup *setup = &transcoder->setup;
	transcoder->merged_floor_ns = MAX(transcoder->merged_floor_ns, last_ns);
	transcoder->merged_due_ns = setup->feed_merged
					    ? setup->feed_merged(setup->userdata, codec, until_ns)
					    : UINT64_MAX;
}

/* Returns whether the page was whole. */
static _not_inline_ bool take_records(struct transcoder *transcoder, struct chunk_codec *codec,
				      struct page page)
{
	const struct transcoder_setup *setup = &transcoder->setup;
	struct plan *const *by_id = setup->plans->by_id;
	size_t n_ids = setup->plans->n_ids;
	size_t n_fast_ids = setup->lifetimes_only || setup->convert_time ? 0 : n_ids;
	uint64_t n_records = 0, last_ns = 0;

	for (struct record record; page_next(&page, &record); n_records++) {
		uint16_t id = load_u16(record.bytes);
		if (unlikely(page.ts_ns >= transcoder->merged_due_ns))
			take_merged(transcoder, codec, last_ns, page.ts_ns);
		last_ns = page.ts_ns;
		if (unlikely(id >= n_fast_ids || !by_id[id] ||
			     !take_short_cut(transcoder, by_id[id], record, last_ns)))
			take_values(transcoder, codec, id < n_ids ? by_id[id] : NULL, record,
				    last_ns);
	}

	if (n_records) {
		transcoder->counts.n_records += n_records;
		transcoder->counts.last_ns = transcoder->known_ns = convert_time(setup, last_ns);
	}
	return !page.is_damaged;
}

static void add_gap(struct transcoder *transcoder, struct chunk_codec *codec,
		    enum gap_reason reason, uint64_t to_ns, uint64_t n_lost)
{
	struct gap gap = {
		.reason = reason,
		.from_ns = transcoder->known_ns ? MIN(transcoder->known_ns, to_ns) : to_ns,
		.to_ns = to_ns,
		.n_lost = n_lost,
	};
	chunker_add_gap(&transcoder->chunker, codec, gap);
	transcoder->known_ns = to_ns;
}

static void take_page(struct transcoder *transcoder, struct chunk_codec *codec,
		      const uint8_t *bytes, size_t size)
{
	const struct transcoder_setup *setup = &transcoder->setup;
	struct page_header header;
	struct page page = page_open(&setup->plans->page, bytes, size, &header);
	if (header.is_blank) {
		transcoder->counts.n_bad_pages++;
		return;
	}

	if (!page.is_damaged && page.ts_ns >= transcoder->merged_due_ns)
		take_merged(transcoder, codec, 0, page.ts_ns);
	if (transcoder->follows_damage && !page.is_damaged) {
		add_gap(transcoder, codec, GAP_DAMAGED, convert_time(setup, page.ts_ns), 0);
		transcoder->follows_damage = false;
	}
	if (header.follows_loss)
		add_gap(transcoder, codec, GAP_OVERRUN, convert_time(setup, page.ts_ns),
			setup->count_lost ? setup->count_lost(setup->userdata, header.n_lost)
					  : header.n_lost);

	if (!take_records(transcoder, codec, page)) {
		transcoder->counts.n_bad_pages++;
		transcoder->follows_damage = true;
	}
	chunker_seal_if_full(&transcoder->chunker, codec);
}

void transcoder_feed(struct transcoder *transcoder, struct chunk_codec *codec, const uint8_t *pages,
		     size_t size)
{
	size_t page_bytes =
		transcoder->setup.page_bytes ?: plan_set_page_bytes(transcoder->setup.plans);
	const struct abi_history *abis = transcoder->setup.plans->abis;
	transcoder->all_native_ns = abis ? abi_history_all_native_since(abis) : 0;
	transcoder->merged_due_ns = 0;
	for (size_t offset = 0; offset < size; offset += page_bytes)
		take_page(transcoder, codec, pages + offset, MIN(page_bytes, size - offset));
}

static uint64_t earliest_time(const struct transcoder *transcoder, uint64_t next_ns)
{
	uint64_t floor_ns = MAX(transcoder->merged_floor_ns, transcoder->known_ns);
	return MIN(floor_ns, next_ns);
}

static _hot_inline_ uint64_t round_time(uint64_t ts_ns, uint64_t earliest_ns)
{
	return MAX(ts_ns & -(uint64_t)TIMED_RECORD_GRAIN_NS, earliest_ns);
}

static const struct plan *plan_with_id(const struct transcoder *transcoder, uint16_t id)
{
	const struct plan_set *plans = transcoder->setup.plans;
	return id < plans->n_ids ? plans->by_id[id] : NULL;
}

void transcoder_feed_timed(struct transcoder *transcoder, struct chunk_codec *codec,
			   const struct timed_record *timed)
{
	const struct plan *plan = plan_with_id(transcoder, load_u16(timed->bytes));
	struct record record = { timed->bytes, sizeof(timed->bytes) };
	uint64_t ts_ns = round_time(timed->ts_ns, earliest_time(transcoder, timed->ts_ns));
	if (!plan || !take_short_cut(transcoder, plan, record, ts_ns))
		take_values(transcoder, codec, plan, record, ts_ns);
	transcoder->n_timed_records++;
}

size_t transcoder_feed_sched(struct transcoder *transcoder, struct chunk_codec *codec,
			     const uint16_t ids[static 2], const struct sched_event *events,
			     size_t n_events)
{
	chunker_seal_if_full(&transcoder->chunker, codec);
	struct bundle_writer *bundle = &transcoder->chunker.bundle;
	const struct plan *switches = plan_with_id(transcoder, ids[0]);
	const struct plan *wakings = plan_with_id(transcoder, ids[1]);
	bool takes_switches = switches && switches->path == PATH_SWITCH;
	bool takes_wakings = wakings && wakings->path == PATH_WAKING;
	uint64_t earliest_ns = earliest_time(transcoder, events->ts_ns);

	const struct sched_event *at = events;
	for (; at < events + n_events && bundle_has_room(bundle); at++) {
		struct event_head head = {
			.ts_ns = round_time(at->ts_ns, earliest_ns),
			.tid = at->current.tid,
			.context = (uint16_t)(at->flags | at->preempt_count << 8),
		};
		if (at->kind == 0 && takes_switches && bundle_takes_compact(bundle, head.ts_ns)) {
			bundle_add_switch(bundle, head, &at->current, at->detail, &at->other, 0);
		} else if (at->kind == 1 && takes_wakings &&
			   bundle_takes_waking(bundle, head, at->other.prio, at->detail)) {
			bundle_use_type(bundle, wakings->entry, TAG_EVENT_WAKING);
			bundle_add_waking(bundle, head, &at->other, at->detail, 0);
		} else {
			break;
		}
	}
	transcoder->n_timed_records += (size_t)(at - events);
	return (size_t)(at - events);
}

void transcoder_add_gap(struct transcoder *transcoder, struct chunk_codec *codec, struct gap gap)
{
	chunker_add_gap(&transcoder->chunker, codec, gap);
	transcoder->merged_floor_ns = MAX(transcoder->merged_floor_ns, gap.to_ns);
}

void transcoder_flush(struct transcoder *transcoder, struct chunk_codec *codec)
{
	/* No page may ever follow to say how long the damage lasted. */
	if (transcoder->follows_damage)
		add_gap(transcoder, codec, GAP_DAMAGED, transcoder->known_ns, 0);
	transcoder->follows_damage = false;
	chunker_seal(&transcoder->chunker, codec);

	/* Most CPUs of a large machine are quiet. A busy one would only grow its buffers again. */
	uint64_t n_records = transcoder->counts.n_records - transcoder->n_flushed_records;
	transcoder->n_flushed_records = transcoder->counts.n_records;
	if (n_records + transcoder->n_timed_records < BUSY_RECORDS)
		bundle_writer_deinit(&transcoder->chunker.bundle);
	transcoder->n_timed_records = 0;
	free(take_ptr(transcoder->values));
	buffer_deinit(&transcoder->scratch);
}
