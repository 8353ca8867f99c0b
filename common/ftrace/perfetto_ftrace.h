/*
 * Turns the ftrace bundles of Perfetto's own recorder into our chunks. Those have no catalog and no
 * corrections, so types are added to ours as they turn up, and a compact switch takes its previous
 * task from the one before it, across bundles. Like Perfetto, it leaves out each CPU's first
 * compact switch and the compact wakings before it.
 */
#pragma once

#include "common/chunk/chunk.h"
#include "common/ftrace/catalog.h"

struct perfetto_ftrace;

/* The catalog and the sink must outlive it. Chunks come with their tids and task notes. */
struct perfetto_ftrace *perfetto_ftrace_new(struct catalog *catalog,
					    Tracedd__Compression compression,
					    struct chunk_sink *sink);
void perfetto_ftrace_free(struct perfetto_ftrace *reader);
DEFINE_CLEANUP(struct perfetto_ftrace *, perfetto_ftrace_free);

/*
 * For one of several data sources, since another may have the switches: a compact waking whose
 * waker is unknown is kept, with EVENT_TID_UNKNOWN.
 */
void perfetto_ftrace_keep_wakings(struct perfetto_ftrace *reader);

/*
 * Takes the fields of one TracePacket, in file order and already decompressed. Give it the
 * packets of one data source, and the clock snapshots. It ignores what is not about ftrace.
 */
_must_check_ int perfetto_ftrace_add_packet(struct perfetto_ftrace *reader,
					    struct chunk_codec *codec, struct reader packet,
					    struct error *err);

/* Seals the open chunks. */
void perfetto_ftrace_finish(struct perfetto_ftrace *reader, struct chunk_codec *codec);

/* How many events were left out because we have no schema or descriptor for them. */
uint64_t perfetto_ftrace_count_unknown(const struct perfetto_ftrace *reader);
