/* Makes catalog types and values of the events of Perfetto's own recorder, as they turn up. */
#pragma once

#include "common/ftrace/bundle_reader.h"
#include "common/kernel/format.h"

struct perfetto_types {
	struct catalog *catalog;
	struct id_map by_tag; /* struct perfetto_type, by its tag in FtraceEvent */
	bool has_replaced; /* a typed tag now means another type; the owner clears it */

	struct payload_reader payload; /* with the kernel symbols so far */
	struct interner texts;
	struct value values[FORMAT_FIELDS_MAX];
};

void perfetto_types_deinit(struct perfetto_types *types);

/* Takes in the kernel symbols of a packet's InternedData. */
_must_check_ int perfetto_types_add_symbols(struct perfetto_types *types, struct reader interned,
					    struct error *err);
/* Takes in a GenericEventDescriptor. The first for a tag holds. */
_must_check_ int perfetto_types_add_descriptor(struct perfetto_types *types,
					       struct reader descriptor, struct error *err);

/* Sets the type and the values of `event`. Gives 1, or 0 for a payload of an unknown tag. */
_must_check_ int perfetto_types_read(struct perfetto_types *types, const struct wire_field *payload,
				     struct event *event, struct error *err);

/* For a compact event: sets the type, and clears the values. */
_must_check_ int perfetto_types_compact(struct perfetto_types *types, uint32_t tag,
					struct event *event, struct error *err);
