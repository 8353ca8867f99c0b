/* Finds the short cut, if any, by which a plan's records can skip the making of values. */
#include "common/ftrace/plan.h"

#include "common/base/wire.h"
#include "common/trace/task_note.h"

#define KEY_MAX_BYTES 2

/* Whether a compact event has just its usual fields, in their usual widths. */
static bool find_sched_offsets(struct plan *plan)
{
	const struct form *form = &plan->entry->typed;
	for (size_t i = 0; i < plan->entry->type.n_fields; i++) {
		const struct source *source = &plan->sources[i];
		uint32_t tag = form->fields[i].tag;
		if (!compact_holds(form->tag, tag) || source->extent != EXTENT_FIXED)
			return false;

		bool is_comm = source->type == SOURCE_TEXT && source->size == TASK_COMM_BYTES;
		bool is_int =
			source->type == SOURCE_INTEGER && source->size == 4 && source->is_signed;
		bool is_long = source->type == SOURCE_INTEGER && source->size == 8;
		if (!is_comm && !is_int && !is_long)
			return false;
		plan->offsets[tag] = source->offset;
		plan->has_long_state |= is_long; /* no other field fits its tag at that width */
	}
	return true;
}

static bool find_action(const struct source *source, enum encoding encoding, enum step_action *ret)
{
	switch (source->type) {
	case SOURCE_INTEGER:
		*ret = encoding == ENCODING_DEVICE ? STEP_DEVICE : STEP_INTEGER;
		return true;
	case SOURCE_INTEGERS:
		*ret = STEP_REPEATED;
		return encoding == ENCODING_REPEATED && source->extent == EXTENT_FIXED &&
		       source->element_bytes == 8;
	case SOURCE_TEXT:
	case SOURCE_BYTES:
		*ret = encoding == ENCODING_STRING ? STEP_STRING : STEP_RAW;
		return true;
	case SOURCE_CODE:
		*ret = STEP_SYMBOL;
		return encoding == ENCODING_SYMBOL;
	case SOURCE_CONSTANT:
		*ret = STEP_CONSTANT;
		return true;
	default:
		return false;
	}
}

static bool make_step(struct plan *plan, const struct source *source, struct field_form form,
		      struct step *step)
{
	if (!form.tag || !find_action(source, form.encoding, &step->action))
		return false;

	bool is_text = step->action >= STEP_CONSTANT;
	uint64_t key = snippet_of_varint(WIRE_KEY(form.tag, is_text ? WIRE_BYTES : WIRE_VARINT));
	step->key = (uint16_t)key;
	step->key_bytes = (uint8_t)(key >> 56);
	step->source = source;
	step->n_elements = step->action == STEP_REPEATED ? source->size / 8 : 1;
	plan->n_texts += is_text;
	plan->fixed_max_bytes += step->n_elements * (KEY_MAX_BYTES + VARINT_ROOM_BYTES);
	if (step->action == STEP_STRING || step->action == STEP_RAW)
		return true;

	uint32_t size = MIN(source->size, 8);
	bool is_signed = source->is_signed && source->type == SOURCE_INTEGER;
	step->word_offset = source->offset + size - 8;
	step->shift = (uint8_t)(64 - 8 * size);
	step->mask = is_signed ? UINT64_MAX : UINT64_MAX >> step->shift;
	return source->offset + size >= 8;
}

static bool make_steps(struct plan *plan)
{
	const struct catalog_entry *entry = plan->entry;
	const struct form *form = entry->typed.tag ? &entry->typed : &entry->generic;
	if (entry->note_kind || form->tid_tag || form->tag == TAG_EVENT_PRINT ||
	    form->tag == TAG_EVENT_SWITCH)
		return false;

	for (size_t i = 0; i < entry->type.n_fields; i++)
		if (!make_step(plan, &plan->sources[i], form->fields[i], &plan->steps[i]))
			return false;
	for (size_t i = 0; i < entry->n_thread_fields; i++) {
		struct step *step = &plan->steps[entry->thread_fields[i]];
		step->action = step->action == STEP_INTEGER ? STEP_THREAD : step->action;
	}

	plan->steps_end = plan->steps + entry->type.n_fields;
	plan->key = snippet_of_varint(WIRE_KEY(form->tag, WIRE_BYTES));
	plan->typed_tag = entry->typed.tag;
	return true;
}

int plan_choose_path(struct plan *plan, struct error *err)
{
	const struct catalog_entry *entry = plan->entry;
	plan->steps = calloc(entry->type.n_fields + 1, sizeof(*plan->steps));
	if (!plan->steps)
		return error_no_memory(err);

	/* A waking that cannot be compact takes its steps. */
	bool has_steps = make_steps(plan);
	if (!entry->is_compact)
		plan->path = has_steps ? PATH_STEPS : PATH_VALUES;
	else if (!find_sched_offsets(plan))
		plan->path = PATH_VALUES;
	else if (entry->typed.tag == TAG_EVENT_SWITCH)
		plan->path = PATH_SWITCH;
	else
		plan->path = has_steps ? PATH_WAKING : PATH_VALUES;
	return 0;
}
