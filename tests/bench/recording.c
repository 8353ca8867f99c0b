#include "tests/bench/recording.h"

#include "common/base/file.h"

static int add_formats(struct recording *recording, int folder_fd, struct error *err)
{
	_cleanup_(closedirp) DIR *formats = file_open_dir(folder_fd, "formats");
	if (!formats)
		return error_set(err, -errno, "opening formats");

	_cleanup_buffer_ struct buffer text = { 0 };
	for (struct dirent *file; (file = readdir(formats));) {
		if (file->d_name[0] == '.')
			continue;

		_cleanup_(format_freep) struct format *format = NULL;
		int r = file_read(dirfd(formats), file->d_name, FORMAT_MAX_BYTES, &text, err);
		*strchrnul(file->d_name, '.') = '\0';
		if (r >= 0)
			r = format_parse(file->d_name, buffer_text(&text), text.size, &format, err);
		if (r >= 0)
			r = plan_set_add(recording->plans, format, 0, err);
		if (r < 0)
			return r;
	}
	return 0;
}

int recording_load(struct recording *recording, const char *folder, struct error *err)
{
	_cleanup_close_ int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return error_set(err, -errno, "opening %s", folder);

	recording->catalog = catalog_new();
	recording->names = kernel_names_new_live(fd);
	if (!recording->catalog || !recording->names)
		return error_no_memory(err);

	_cleanup_buffer_ struct buffer header = { 0 };
	int r = file_read(fd, "header_page", FORMAT_MAX_BYTES, &header, err);
	if (r >= 0)
		r = plan_set_new(buffer_text(&header), header.size, recording->catalog,
				 recording->names, &recording->plans, err);
	if (r >= 0)
		r = add_formats(recording, fd, err);
	kernel_names_trim(recording->names);
	return r < 0 ? r : file_read(fd, "pages", GIB, &recording->pages, err);
}

void recording_deinit(struct recording *recording)
{
	buffer_deinit(&recording->pages);
	plan_set_free(recording->plans);
	kernel_names_free(recording->names);
	catalog_free(recording->catalog);
}
