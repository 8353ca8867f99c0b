/*
 * Prints a trace.dat as trace-cmd's own libraries read it, as a line of JSON for each record.
 * A field is [kind, value]: an "int", or in hex a "text", or an "array" with the size of an
 * element and its sign.
 */
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <trace-cmd.h>

static void print_hex(const unsigned char *bytes, size_t size)
{
	putchar('"');
	for (size_t i = 0; i < size; i++)
		printf("%02x", bytes[i]);
	putchar('"');
}

static void print_field(struct tep_event *event, struct tep_format_field *field,
			struct tep_record *record)
{
	bool is_signed = field->flags & TEP_FIELD_IS_SIGNED;
	unsigned long long value;
	if (!(field->flags & TEP_FIELD_IS_ARRAY) &&
	    tep_read_number_field(field, record->data, &value) == 0) {
		int spare_bits = 64 - 8 * field->size;
		if (is_signed)
			printf("[\"int\",%lld]", (long long)(value << spare_bits) >> spare_bits);
		else
			printf("[\"int\",%llu]", value);
		return;
	}

	int size = 0;
	const unsigned char *bytes = tep_get_field_raw(NULL, event, field->name, record, &size, 0);
	int left = record->size - (int)(bytes - (const unsigned char *)record->data);
	if (field->size == 0 || size > left)
		size = left;
	/* Old kernels declare a trailing string as `char buf`, of size 0. */
	bool is_text = (field->flags & TEP_FIELD_IS_STRING) || strcmp(field->type, "char") == 0;
	printf(is_text ? "[\"text\"," : "[\"array\",");
	print_hex(bytes, (size_t)size);
	printf(",%u,%d]", field->elementsize, is_signed);
}

static void print_record(struct tep_handle *tep, struct tep_record *record)
{
	struct tep_event *event = tep_find_event_by_record(tep, record);
	if (!event)
		errx(EXIT_FAILURE, "a record has no format");

	printf("{\"ts\":%llu,\"cpu\":%d,\"tid\":%d,\"missed\":%lld,\"event\":\"%s/"
	       "%s\",\"fields\":{",
	       record->ts, record->cpu, tep_data_pid(tep, record), record->missed_events,
	       event->system, event->name);
	for (struct tep_format_field *field = event->format.fields; field; field = field->next) {
		printf("%s\"%s\":", field == event->format.fields ? "" : ",", field->name);
		print_field(event, field, record);
	}
	puts("}}");
}

static void print_instance(struct tracecmd_input *input)
{
	if (!input)
		errx(EXIT_FAILURE, "trace-cmd's library cannot read it");

	struct tep_handle *tep = tracecmd_get_tep(input);
	for (int cpu = 0; cpu < tep_get_cpus(tep); cpu++)
		for (struct tep_record *record = tracecmd_read_cpu_first(input, cpu); record;
		     record = tracecmd_read_data(input, cpu)) {
			print_record(tep, record);
			tracecmd_free_record(record);
		}
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: dump_dat trace.dat");

	struct tracecmd_input *input = tracecmd_open(argv[1], TRACECMD_FL_LOAD_NO_PLUGINS);
	print_instance(input);
	for (int i = 0; i < tracecmd_buffer_instances(input); i++)
		print_instance(tracecmd_buffer_instance_handle(input, i));
	return 0;
}
