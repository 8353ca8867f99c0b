/*
 * A sub-buffer of the kernel's ring buffer ("page"): a time, a commit word and a run of records,
 * each with a 32-bit header of 5 bits of type or length and 27 bits of time since the one before.
 */
#pragma once

#include "common/base/error.h"
#include "common/ftrace/bytes.h"

struct page_layout {
	uint32_t time_offset, commit_offset, data_offset;
	uint32_t long_bytes; /* of the recording kernel, and so of the commit word */
	uint32_t page_bytes;
};

/* `text` is that of events/header_page. */
_must_check_ int page_layout_parse(const char *text, size_t size, struct page_layout *ret,
				   struct error *err);

struct page {
	const uint8_t *at, *end;
	uint64_t ts_ns; /* of the page, then of the latest record */
	bool is_damaged;
};

struct page_header {
	bool is_blank; /* all zeros: never written */
	bool follows_loss;
	uint64_t n_lost; /* 0 if the page had no room for the count */
};

/* A damaged page has no records, and no time. */
struct page page_open(const struct page_layout *layout, const uint8_t *bytes, size_t size,
		      struct page_header *ret_header);

struct record {
	const uint8_t *bytes;
	size_t size; /* at least 4 */
};

#define RECORD_TYPE_MASK 31
#define RECORD_TYPE_BITS 5
#define RECORD_TYPE_DATA_MAX 28

/* Takes any record but a short data record. Gives it if it is a long one; otherwise size 0. */
struct record page_take_special(struct page *page);

/* The next data record. False at the end of the page, and at damage. */
static _hot_inline_ bool page_next(struct page *page, struct record *ret)
{
	while (likely(page->end - page->at >= 4)) {
		uint32_t header = load_u32(page->at);
		uint32_t n_words = header & RECORD_TYPE_MASK;
		if (likely(n_words - 1 < RECORD_TYPE_DATA_MAX &&
			   4 * n_words < (size_t)(page->end - page->at) - 3)) {
			*ret = (struct record){ .bytes = page->at + 4,
						.size = (size_t)4 * n_words };
			page->at += 4 + 4 * n_words;
			page->ts_ns += header >> RECORD_TYPE_BITS;
			return true;
		}

		/* Through a copy, so that the caller's page can stay in registers. */
		struct page copy = *page;
		*ret = page_take_special(&copy);
		*page = copy;
		if (ret->size)
			return true;
	}
	return false;
}
