/* Finds the short cut, if any, by which a plan's records can skip the making of values. */
#include "common/ftrace/plan.h"

#include "common/base/wire.h"
#include "common/chunk/task_note.h"

#define KEY_MAX_BYTES 2

static const struct source *source_with_tag(const struct plan *plan, uint32_t tag)
{
	return &plan->sources[plan->entry->typed.position_by_tag[tag]];
}

static bool stands_at(const struct source *source, enum source_type type, uint32_t offset,
		      uint32_t size)
{
	return source->type == type && source->extent == EXTENT_FIXED && source->offset == offset &&
	       source->size == size;
}

/* Whether the three fields from this tag on are a struct sched_task. */
static bool find_task(const struct plan *plan, uint32_t comm_tag, uint32_t *ret_offset)
{
	uint32_t at = *ret_offset = source_with_tag(plan, comm_tag)->offset;
	return stands_at(source_with_tag(plan, comm_tag), SOURCE_TEXT, at, TASK_COMM_BYTES) &&
	       stands_at(source_with_tag(plan, comm_tag + 1), SOURCE_INTEGER, at + TASK_COMM_BYTES,
			 4) &&
	       stands_at(source_with_tag(plan, comm_tag + 2), SOURCE_INTEGER,
			 at + TASK_COMM_BYTES + 4, 4);
}

static bool find_other(struct plan *plan, uint32_t tag, uint32_t size)
{
	plan->other_offset = source_with_tag(plan, tag)->offset;
	return stands_at(source_with_tag(plan, tag), SOURCE_INTEGER, plan->other_offset, size);
}

static bool is_usual_switch(struct plan *plan)
{
	return plan->entry->type.n_fields == 7 && find_other(plan, SWITCH_PREV_STATE, 8) &&
	       find_task(plan, SWITCH_PREV_COMM, &plan->task_offset) &&
	       find_task(plan, SWITCH_NEXT_COMM, &plan->next_offset);
}

static bool is_usual_waking(struct plan *plan)
{
	return plan->entry->type.n_fields == 4 && find_other(plan, WAKING_TARGET_CPU, 4) &&
	       find_task(plan, WAKING_COMM, &plan->task_offset);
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
	if (entry->note_kind || form->tid_tag || form->tag == TAG_EVENT_PRINT)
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

	plan->path = PATH_VALUES;
	if (plan->context_mask != UINT16_MAX || plan->flags_offset != USUAL_CONTEXT_OFFSET ||
	    plan->preempt_offset != USUAL_CONTEXT_OFFSET + 1 ||
	    plan->tid_offset != USUAL_TID_OFFSET)
		return 0;

	/* A waking needs its steps too, for when it cannot be compact. */
	if (entry->is_compact && entry->typed.tag == TAG_EVENT_SWITCH)
		plan->path = is_usual_switch(plan) ? PATH_SWITCH : PATH_VALUES;
	else if (entry->is_compact)
		plan->path = is_usual_waking(plan) && make_steps(plan) ? PATH_WAKING : PATH_VALUES;
	else if (make_steps(plan))
		plan->path = PATH_STEPS;
	return 0;
}
