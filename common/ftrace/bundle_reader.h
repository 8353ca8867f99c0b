/* Finds the parts of the ftrace bundle in one packet, whether we wrote it or Perfetto did. */
#pragma once

#include "common/base/wire.h"
#include "common/ftrace/payload.h"

struct name {
	const void *data;
	size_t size;
};

/* Zero-initialise to start. It points into the packet. */
struct bundle_reader {
	struct reader columns[N_COLUMNS];
	struct name *names;
	size_t n_names, names_capacity;

	uint32_t cpu;
	bool has_bundle, follows_loss;
	struct reader fields; /* all of the bundle's */
	struct reader events; /* the same, from after the latest event */
	struct reader supplements;
	struct payload_reader payload; /* with the packet's symbols */

	uint16_t listed_tags[TAG_EVENT_TYPED_LIMIT];
	size_t n_listed;
	const struct catalog_entry
		*by_tag[TAG_EVENT_TYPED_LIMIT]; /* of the bundle's typed events */
};

void bundle_reader_deinit(struct bundle_reader *reader);

/*
 * Returns 0, -EBADMSG or -ENOMEM. A packet with no bundle reads as an empty one. Without a catalog,
 * our list of types and the packet's symbols are passed over.
 */
_must_check_ int bundle_reader_start(struct bundle_reader *reader, struct reader packet,
				     const struct catalog *catalog);

/* The next varint of a column. If there is none, the order stream fails too. */
uint64_t bundle_reader_number(struct bundle_reader *reader, enum column column);

/* An FtraceEvent. */
struct whole_event {
	uint64_t ts_ns;
	int32_t tid;
	uint8_t flags; /* only Perfetto's recorder ever writes them here */
	struct wire_field payload; /* its tag is 0 if there is none */
};

/* False at the end, and on damage, which fails `events`. */
bool bundle_reader_next_event(struct bundle_reader *reader, struct whole_event *ret);

/* Takes the next of the kernel symbols in an InternedData. False at the end, and on damage. */
bool interned_next_symbol(struct reader *interned, uint64_t *ret_iid, struct name *ret_text);
