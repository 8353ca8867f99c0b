#include "client/symbols/mini_debug_info.h"

#include <lzma.h>

#define STEP_BYTES (256 * KIB)

static bool unpack(const Elf_Data *packed, struct buffer *out)
{
	_cleanup_(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret r = lzma_stream_decoder(&stream, MINI_DEBUG_INFO_MAX_BYTES, 0);
	stream.next_in = packed->d_buf;
	stream.avail_in = packed->d_size;
	while (r == LZMA_OK && out->size < MINI_DEBUG_INFO_MAX_BYTES) {
		stream.next_out = buffer_reserve(out, STEP_BYTES);
		stream.avail_out = STEP_BYTES;
		if (!stream.next_out)
			return false;
		r = lzma_code(&stream, LZMA_FINISH);
		out->size = stream.total_out;
	}
	return r == LZMA_STREAM_END;
}

void mini_debug_info_init(struct mini_debug_info *info, Elf *binary)
{
	*info = (struct mini_debug_info){ 0 };
	Elf_Scn *section = elf_file_section(binary, ".gnu_debugdata");
	const Elf_Data *packed = section ? elf_rawdata(section, NULL) : NULL;
	if (packed && packed->d_buf && unpack(packed, &info->bytes))
		info->elf = elf_memory((char *)info->bytes.data, info->bytes.size);
	if (elf_kind(info->elf) != ELF_K_ELF)
		mini_debug_info_deinit(info);
}

void mini_debug_info_deinit(struct mini_debug_info *info)
{
	elf_end(take_ptr(info->elf));
	buffer_deinit(&info->bytes);
}
