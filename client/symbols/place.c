#include "client/symbols/place.h"

#include "common/base/text.h"

void places_add_frames(const struct places *places, struct frame frame, struct stack_set *set,
		       uint32_t ret[INLINE_DEPTH_MAX])
{
	frame.lacks_symbol = false;
	for (size_t i = 0; i < places->n_items; i++) {
		const struct place *place = &places->items[i];
		frame.name = stack_set_add_text(
			set, text_is_empty(place->function) ? "[unnamed]" : place->function);
		frame.source = stack_set_add_text(set, place->source);
		frame.line = place->line & FRAME_LINE_MAX;
		frame.inlined = i > 0;
		ret[i] = stack_set_add_frame(set, &frame);
	}
}
