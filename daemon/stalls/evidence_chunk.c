#include "daemon/stalls/evidence_chunk.h"

void evidence_chunk_deinit(struct evidence_chunk *chunk)
{
	buffer_deinit(&chunk->packets);
	id_map_deinit(&chunk->tids);
	*chunk = (struct evidence_chunk){ 0 };
}

void evidence_chunk_begin(struct evidence_chunk *chunk, uint64_t ts_ns)
{
	chunk->start_ns = chunk->end_ns ? MIN(chunk->start_ns, ts_ns) : ts_ns;
	chunk->end_ns = MAX(chunk->end_ns, ts_ns);
	chunk->open = packet_begin(&chunk->packets, ts_ns, PACKET_STALL_EVIDENCE);
}

void evidence_chunk_end(struct evidence_chunk *chunk)
{
	packet_end(&chunk->packets, chunk->open);
}

void evidence_chunk_mention(struct evidence_chunk *chunk, int32_t tid)
{
	if (tid > 0 && !id_map_put(&chunk->tids, (uint64_t)tid, chunk))
		chunk->packets.failed = true;
}

void evidence_chunk_seal(struct evidence_chunk *chunk, struct chunk_codec *codec,
			 Tracedd__Compression compression, struct chunk_sink *sink)
{
	if (chunk->end_ns == 0)
		return;
	struct chunk_info info = { CHUNK_STALLS, CHUNK_NO_CPU, chunk->start_ns, chunk->end_ns };
	struct gap gap = { GAP_DROPPED, 0, chunk->start_ns, chunk->end_ns };
	_cleanup_(chunk_freep) struct chunk *sealed = NULL;
	struct chunk *marker;
	if (codec && !chunk->packets.failed &&
	    chunk_seal(codec, compression, &info, chunk->packets.data, chunk->packets.size, &sealed,
		       NULL) == 0 &&
	    chunk_set_tids(sealed, &chunk->tids))
		sink->put(sink, take_ptr(sealed));
	else if (chunk_new_gap(CHUNK_STALLS, CHUNK_NO_CPU, &gap, &marker, NULL) == 0)
		sink->put(sink, marker);
	evidence_chunk_deinit(chunk);
}
