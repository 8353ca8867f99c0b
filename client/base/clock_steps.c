#include "client/base/clock_steps.h"

#include "client/base/scope.h"
#include "common/base/log.h"
#include "common/base/quantity.h"

#define STEPS_NAMED_MAX 3

void clock_steps_note(struct wall_clock clock, uint64_t from_ns, struct sentences *notes)
{
	size_t n_steps = 0;
	struct clock_step step;
	for (size_t at = 0; wall_clock_next_step(clock, &at, &step);)
		if (step.at_ns >= from_ns && ++n_steps <= STEPS_NAMED_MAX)
			sentences_add(notes, "T%s.", clock_step_describe(&step).text + 1);
	if (n_steps > STEPS_NAMED_MAX)
		sentences_add(notes, "The clock was set %s times in all.",
			      format_count(n_steps).text);
	if (n_steps > 0)
		sentences_add(notes, "Each moment is shown by the clock as it then was.");
}

void clock_steps_warn(struct wall_clock clock, uint64_t from_ns)
{
	_cleanup_(sentences_deinit) struct sentences notes = { 0 };
	_cleanup_buffer_ struct buffer text = { 0 };
	clock_steps_note(clock, from_ns, &notes);
	for (size_t i = 0; i < notes.n_items; i++)
		buffer_printf(&text, "%s%s", i ? " " : "", notes.items[i].text);
	if (text.size > 0)
		log_warning("t%s", buffer_text(&text) + 1);
}

void clock_steps_put_json(struct wall_clock clock, struct json *json)
{
	json_array(json, "clock_steps");
	struct clock_step step;
	for (size_t at = 0; wall_clock_next_step(clock, &at, &step);) {
		json_object(json, NULL);
		json_uint(json, "ts", step.at_ns);
		json_int(json, "by_ns", clock_readings_lead_ns(step.before, step.after));
		json_string(json, "before", format_rfc3339(step.before.realtime_ns).text);
		json_string(json, "after", format_rfc3339(step.after.realtime_ns).text);
		json_object_end(json);
	}
	json_array_end(json);
}
