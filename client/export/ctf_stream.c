#include "client/export/ctf_stream.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/file.h"

#define PACKET_BYTES (64 * KIB)
#define CTF_MAGIC 0xc1fc1fc1

struct packet_head {
	uint32_t magic, stream_id;
	uint64_t timestamp_begin, timestamp_end, content_size, packet_size, events_discarded;
	uint32_t cpu_id; /* only in a CPU's stream */
};

static size_t head_bytes(const struct ctf_stream *stream)
{
	return offsetof(struct packet_head, cpu_id) +
	       (stream->class == CTF_STREAM_CPU ? sizeof(uint32_t) : 0);
}

static void put_stream_class(struct buffer *out, enum ctf_stream_class class)
{
	buffer_printf(out,
		      "\nstream {\n"
		      "\tid = %d;\n"
		      "\tpacket.context := struct {\n"
		      "\t\tclock_ns_t timestamp_begin;\n"
		      "\t\tclock_ns_t timestamp_end;\n"
		      "\t\tuint64_t content_size;\n"
		      "\t\tuint64_t packet_size;\n"
		      "\t\tuint64_t events_discarded;\n"
		      "%s"
		      "\t};\n"
		      "\tevent.header := struct {\n"
		      "\t\tuint32_t id;\n"
		      "\t\tclock_ns_t timestamp;\n"
		      "\t};\n"
		      "\tevent.context := struct {\n"
		      "\t\tint32_t _tid;\n"
		      "\t\tint32_t _pid;\n"
		      "\t\tstring _procname;\n"
		      "\t};\n"
		      "};\n",
		      class, class == CTF_STREAM_CPU ? "\t\tuint32_t cpu_id;\n" : "");
}

void ctf_put_stream_metadata(struct buffer *out, int64_t clock_offset_ns)
{
	int64_t seconds = clock_offset_ns / (int64_t)NS_PER_S;
	int64_t rest_ns = clock_offset_ns % (int64_t)NS_PER_S;
	buffer_printf(
		out,
		"typealias integer { size = 8; align = 8; signed = false; } := uint8_t;\n"
		"typealias integer { size = 32; align = 8; signed = false; } := uint32_t;\n"
		"typealias integer { size = 64; align = 8; signed = false; } := uint64_t;\n"
		"typealias integer { size = 32; align = 8; signed = true; } := int32_t;\n"
		"typealias integer { size = 64; align = 8; signed = true; } := int64_t;\n"
		"typealias floating_point { exp_dig = 11; mant_dig = 53; align = 8; } := real_t;\n"
		"\ntrace {\n"
		"\tmajor = 1;\n"
		"\tminor = 8;\n"
		"\tbyte_order = le;\n"
		"\tpacket.header := struct {\n"
		"\t\tuint32_t magic;\n"
		"\t\tuint32_t stream_id;\n"
		"\t};\n"
		"};\n"
		"\nclock {\n"
		"\tname = boottime;\n"
		"\tfreq = 1000000000;\n"
		"\toffset_s = %" PRId64 ";\n"
		"\toffset = %" PRId64 ";\n"
		"\tabsolute = TRUE;\n"
		"};\n"
		"\ntypealias integer {\n"
		"\tsize = 64; align = 8; signed = false; map = clock.boottime.value;\n"
		"} := clock_ns_t;\n",
		seconds - (rest_ns < 0), rest_ns < 0 ? rest_ns + (int64_t)NS_PER_S : rest_ns);
	put_stream_class(out, CTF_STREAM_CPU);
	put_stream_class(out, CTF_STREAM_SPANS);
}

void ctf_stream_deinit(struct ctf_stream *stream)
{
	buffer_deinit(&stream->packet);
}

int ctf_append_file(int dir_fd, const char *name, const struct buffer *bytes, struct error *err)
{
	if (bytes->failed)
		return error_no_memory(err);
	_cleanup_close_ int fd =
		openat(dir_fd, name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	int r = fd < 0 ? -errno : fd_write_all(fd, bytes->data, bytes->size);
	return r < 0 ? error_set(err, r, "writing %s", name) : 0;
}

static void open_packet(struct ctf_stream *stream)
{
	if (stream->packet.size > 0)
		return;
	stream->packet_start_ns = stream->last_ns;
	buffer_put(&stream->packet, &(struct packet_head){ 0 }, head_bytes(stream));
}

static int write_packet(struct ctf_stream *stream, struct error *err)
{
	open_packet(stream);
	if (stream->packet.failed)
		return error_no_memory(err);
	struct packet_head head = {
		.magic = CTF_MAGIC,
		.stream_id = stream->class,
		.timestamp_begin = stream->packet_start_ns,
		.timestamp_end = stream->last_ns,
		.content_size = stream->packet.size * 8,
		.packet_size = stream->packet.size * 8,
		.events_discarded = stream->n_discarded,
		.cpu_id = stream->cpu,
	};
	memcpy(stream->packet.data, &head, head_bytes(stream));

	char name[32] = "spans";
	if (stream->class == CTF_STREAM_CPU)
		snprintf(name, sizeof(name), "cpu_%u", stream->cpu);
	int r = ctf_append_file(stream->dir_fd, name, &stream->packet, err);
	buffer_clear(&stream->packet);
	return r;
}

int ctf_stream_begin_event(struct ctf_stream *stream, uint32_t id, uint64_t ts_ns,
			   struct error *err)
{
	int r = stream->packet.size >= PACKET_BYTES ? write_packet(stream, err) : 0;
	open_packet(stream);
	stream->n_repaired += ts_ns < stream->last_ns;
	stream->last_ns = MAX(stream->last_ns, ts_ns);

	/* Readers place a loss within the packet that reports it, so that one stays empty. */
	if (r >= 0 && stream->after_loss) {
		stream->after_loss = false;
		r = write_packet(stream, err);
		open_packet(stream);
	}
	buffer_put(&stream->packet, &id, sizeof(id));
	buffer_put(&stream->packet, &stream->last_ns, sizeof(stream->last_ns));
	return r;
}

int ctf_stream_discard(struct ctf_stream *stream, uint64_t n_events, struct error *err)
{
	int r = stream->after_loss ? 0 : write_packet(stream, err);
	stream->n_discarded += n_events;
	stream->after_loss = true;
	return r;
}

int ctf_stream_finish(struct ctf_stream *stream, uint64_t end_ns, struct error *err)
{
	open_packet(stream);
	stream->last_ns = MAX(stream->last_ns, end_ns);
	return write_packet(stream, err);
}
