/* A first reading of a trace of Perfetto's own recorder, for what the header has to say of it. */
#pragma once

#include "common/base/error.h"
#include "common/base/reader.h"
#include "protos/perfetto.pb-c.h"
#include "protos/records.pb-c.h"

struct perfetto_survey {
	Tracedd__Clocks clocks;
	Perfetto__SystemInfo *system; /* or NULL */
	uint32_t n_cpus;
	bool has_several_sources; /* of ftrace events */
	bool has_compact_events;
	char *left_out; /* a sentence on the data that is not converted, or NULL */
};

/* -ENOMSG if the file does not begin as a trace does. */
_must_check_ int perfetto_survey_init(struct perfetto_survey *survey, int fd, uint64_t file_bytes,
				      struct error *err);
void perfetto_survey_deinit(struct perfetto_survey *survey);

/* The number in a field of a packet, or 0 if it has no such field. */
uint64_t perfetto_packet_number(struct reader packet, uint32_t tag);
