/*
 * Turns the ftrace bundles of Perfetto's own recorder into our chunks. Those have no catalog and no
 * corrections, so types are added to ours as they turn up, and a compact switch takes its previous
 * task from the one before it, across bundles. Like Perfetto, it leaves out each CPU's first
 * compact switch and the compact wakings before it.
 */
#pragma once

#include "common/chunk/chunk.h"
#include "common/ftrace/catalog.h"

struct foreign_reader;

/* The catalog and the sink must outlive it. Chunks come with their tids and task notes. */
struct foreign_reader *foreign_reader_new(struct catalog *catalog, Tracedd__Compression compression,
					  struct chunk_sink *sink);
void foreign_reader_free(struct foreign_reader *reader);
DEFINE_CLEANUP(struct foreign_reader *, foreign_reader_free);

/*
 * Takes the fields of one TracePacket, in file order and already decompressed. Give it every
 * packet: it follows the clock snapshots, and ignores what is not about ftrace.
 */
_must_check_ int foreign_reader_add_packet(struct foreign_reader *reader, struct chunk_codec *codec,
					   struct reader packet, struct error *err);

/* Seals the open chunks. */
void foreign_reader_finish(struct foreign_reader *reader, struct chunk_codec *codec);

/* How many events were left out because we have no schema or descriptor for them. */
uint64_t foreign_reader_count_unknown(const struct foreign_reader *reader);
