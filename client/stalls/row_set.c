#include "client/stalls/row_set.h"

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/trace/converted_input.h"

#define WINDOW_BYTES (64 * KIB)
#define MEMORY_MAX_BYTES (4 * MIB)
/* A row's place is its offset, followed by these bits for its size. */
#define SIZE_BITS 22

/* The words of an entry in `by_id`. The row to keep is the last of its id. */
enum {
	WORD_ID,
	WORD_MERIT,
	WORD_PLACE,
	WORD_START
};

struct pass {
	struct row_set *set;
	struct sorter by_time; /* the start, the id and the place */
	struct sorter_entry last;
	bool has_last;
	struct buffer window; /* of the file */
	uint64_t window_offset;
	stall_row_visitor *visit;
	void *userdata;
};

void row_set_deinit(struct row_set *set)
{
	closep(&set->fd);
	buffer_deinit(&set->rows);
	sorter_deinit(&set->by_id);
}

int row_set_add(const struct stall_row *row, void *userdata, struct error *err)
{
	struct row_set *set = userdata;
	if (set->rows.size > MEMORY_MAX_BYTES) {
		int r = temporary_file_append(&set->fd, set->rows.data, set->rows.size, err);
		if (r < 0)
			return r;
		set->stored_bytes += set->rows.size;
		buffer_clear(&set->rows);
	}

	size_t at = set->rows.size;
	stall_row_pack(row, &set->rows);
	if (set->rows.failed)
		return error_no_memory(err);
	assert(set->rows.size - at < 1 << SIZE_BITS);
	struct sorter_entry entry = { {
		[WORD_ID] = text_hash(row->id, strlen(row->id)),
		[WORD_MERIT] = row->duration_ns << 1 | (row->trace != NULL),
		[WORD_PLACE] = (set->stored_bytes + at) << SIZE_BITS | (set->rows.size - at),
		[WORD_START] = row->start_ns,
	} };
	return sorter_add(&set->by_id, entry, err);
}

static void pass_deinit(struct pass *pass)
{
	sorter_deinit(&pass->by_time);
	buffer_deinit(&pass->window);
}

static int keep_last(struct pass *pass, struct error *err)
{
	const uint64_t *words = pass->last.words;
	struct sorter_entry entry = { { words[WORD_START], words[WORD_ID], words[WORD_PLACE] } };
	return pass->has_last ? sorter_add(&pass->by_time, entry, err) : 0;
}

static int see_by_id(const struct sorter_entry *entry, void *userdata, struct error *err)
{
	struct pass *pass = userdata;
	int r = entry->words[WORD_ID] != pass->last.words[WORD_ID] ? keep_last(pass, err) : 0;
	pass->last = *entry;
	pass->has_last = true;
	return r;
}

/* One host's rows lie in time order already, so where one follows another it reads ahead. */
static int fill_window(struct pass *pass, uint64_t offset, size_t size, struct error *err)
{
	uint64_t end = pass->window_offset + pass->window.size;
	if (offset >= pass->window_offset && offset + size <= end)
		return 0;
	if (offset >= pass->window_offset && offset <= end)
		size = MIN(MAX(size, WINDOW_BYTES), pass->set->stored_bytes - offset);

	buffer_clear(&pass->window);
	uint8_t *room = buffer_reserve(&pass->window, size);
	int r = room ? fd_read_at(pass->set->fd, room, size, offset) : -ENOMEM;
	if (r < 0)
		return error_set(err, r, "reading a temporary file");
	pass->window_offset = offset;
	pass->window.size = size;
	return 0;
}

static int see_by_time(const struct sorter_entry *entry, void *userdata, struct error *err)
{
	struct pass *pass = userdata;
	const struct row_set *set = pass->set;
	uint64_t offset = entry->words[WORD_PLACE] >> SIZE_BITS;
	size_t size = entry->words[WORD_PLACE] & ((1 << SIZE_BITS) - 1);
	bool is_stored = offset < set->stored_bytes;
	int r = is_stored ? fill_window(pass, offset, size, err) : 0;
	if (r < 0)
		return r;

	struct stall_row row;
	stall_row_unpack(is_stored ? pass->window.data + (offset - pass->window_offset)
				   : set->rows.data + (offset - set->stored_bytes),
			 &row);
	return pass->visit(&row, pass->userdata, err);
}

int row_set_visit(struct row_set *set, stall_row_visitor *visit, void *userdata, struct error *err)
{
	_cleanup_(pass_deinit) struct pass pass = { set, .by_time.fd = -1, .visit = visit,
						    .userdata = userdata };
	int r = sorter_visit(&set->by_id, see_by_id, &pass, err);
	if (r >= 0)
		r = keep_last(&pass, err);
	sorter_deinit(&set->by_id);
	return r < 0 ? r : sorter_visit(&pass.by_time, see_by_time, &pass, err);
}
