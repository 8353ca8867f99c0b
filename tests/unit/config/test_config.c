#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/base/wire.h"
#include "common/control/session_options.h"
#include "daemon/config/config.h"
#include "tests/unit/unit.h"

static int parse(const char *text, Tracedd__SessionSpec **ret, struct error *err)
{
	return config_parse_session("a", "a.conf", text, strlen(text), ret, err);
}

static void assert_bytes_mean(const void *bytes, size_t size, const char *options)
{
	_cleanup_message_ Tracedd__SessionSpec *spec = NULL;
	assert_ok(config_parse_session("a", "a.conf", bytes, size, &spec, &err));
	_cleanup_buffer_ struct buffer out = { 0 };
	session_spec_describe(spec, &out);
	assert_string_equal(buffer_text(&out), options);
}

static void assert_means(const char *text, const char *options)
{
	assert_bytes_mean(text, strlen(text), options);
}

static void each_key_sets_its_field(void **state)
{
	assert_means(
		"[Session]\nEvent=irq block/*\nEvent=sched:sched_switch\nFilter=prev_comm == \"a "
		"#b\"\n"
		"Preset=io,net\nKprobe=vfs_read\nUprobe=/bin/sh:main\nFunctionGraph=vfs_write\n"
		"Pid=1 2\nUnit=a.service\nCgroup=/my group\nCpus=0, 2-3\nSample=99\n"
		"SampleEvent=cpu-clock\nStacks=dwarf\nOffCpu=10ms\nKeepBinaries=yes\n"
		"BufferPerCpu=1.5M\nCompress=none\nCmdlines=true\nMaxRate=1000\nDuration=2h\n"
		"Ring=1G\nRotateSize=8M\nRotateTime=5min\nKeepSize=16M\nKeepTime=1d\n"
		"Trigger=event:oom/mark_victim if pid > 1\nBefore=90s\nAfter=0\nCooldown=1.5s\n"
		"MaxSavesPerDay=3\n",
		"--event 'irq,block/*' --event sched:sched_switch --filter 'prev_comm == \"a #b\"' "
		"--preset io --preset net --kprobe vfs_read --uprobe /bin/sh:main "
		"--function-graph vfs_write --pid 1 --pid 2 --unit a.service --cgroup '/my group' "
		"--cpus 0,2-3 --sample 99 --sample-event cpu-clock --stacks dwarf --off-cpu 10ms "
		"--keep-binaries --buffer-per-cpu 1536K --compress none --cmdlines --max-rate 1000 "
		"--duration 2h --ring 1G --rotate-size 8M --rotate-time 5min --keep-size 16M "
		"--keep-time 24h --trigger 'event:oom/mark_victim if pid > 1' --before 90s "
		"--after 1ns --cooldown 1500ms --max-saves-per-day 3");
}

static void each_field_of_a_spec_has_an_option(void **state)
{
	const ProtobufCMessageDescriptor *spec = &tracedd__session_spec__descriptor;
	const struct option_row *const tables[] = { select_options, keep_options };
	for (unsigned i = 0; i < spec->n_fields; i++) {
		bool found = text_equal(spec->fields[i].name, "name");
		array_foreach(table, tables)
			for (const struct option_row *row = *table; row->name; row++)
				found |= text_equal(row->field, spec->fields[i].name);
		if (!found)
			fail_msg("no option sets %s", spec->fields[i].name);
	}
}

static void files_as_people_save_them_mean_the_same(void **state)
{
	static const char *const texts[] = {
		"[Session]\nPreset=sched io\nRotateSize=8M\n",
		"[Session]\r\nPreset=sched io\r\nRotateSize=8M\r\n",
		"[Session]\rPreset=sched io\rRotateSize=8M",
		"\xef\xbb\xbf[Session]\nPreset=sched io\nRotateSize=8M",
		"\n  [ Session ] \n\n\tPreset = sched ,\tio  \n RotateSize\xc2\xa0= 8 MiB\n",
		"[SESSION]\npreset=Sched IO\nrotate-size=8m\n",
		"# a\n[Session] # b\n; c\nPreset=sched io # it's d\nRotateSize=8M ; "
		"e\n#Ring=1M\\\n",
		"[Session]\nPreset=sched \\ \r\n# between\n    io\nRotateSize=\\\n8M\n",
		"[Session]\nPreset=\"sched io\"\nRotateSize='8M'\n",
		"[Session]\nPreset=net\nPreset=\nPreset=sched io\nRotateSize=1M\nRotateSize=8M",
		"[Session]\nRing=1M\nRing=\nCmdlines=no\nPreset=sched io sched\nRotateSize=8M",
		"[Session]\nEvent=irq\nEvent=\n[Session]\nPreset=sched io\nRotateSize=8M",
	};
	array_foreach(text, texts)
		assert_means(*text, "--preset sched --preset io --rotate-size 8M");

	uint16_t utf16[64] = { 0xfeff };
	size_t n = 1;
	for (const char *at = texts[1]; *at; at++)
		utf16[n++] = (uint8_t)*at;
	assert_bytes_mean(utf16, n * 2, "--preset sched --preset io --rotate-size 8M");
}

static void an_error_names_the_file_the_line_and_the_cause(void **state)
{
	static const struct {
		const char *text, *message;
	} rows[] = {
		{ "Ring=1M\n", "a.conf:1: Ring= must come after a line [Session]" },
		{ "[Sesion]\n", "a.conf:1: there is no section [Sesion]; write [Session]" },
		{ "[Session\n", "a.conf:1: the heading '[Session' does not end with ']'" },
		{ "[Daemon]\n", "a.conf:1: [Daemon] belongs in tracedd.conf" },
		{ "[Session]\r\n\r\nRign=1M",
		  "a.conf:3: there is no key Rign=; did you mean Ring=?" },
		{ "[Session]\nSpoolSize=1G", "a.conf:2: SpoolSize= belongs in tracedd.conf" },
		{ "[Session]\nRing 1M", "a.conf:2: 'Ring 1M' is not of the form Key=value" },
		{ "[Session]\nPreset=io \\\n net\nRing=much",
		  "a.conf:4: Ring=: 'much' is not a size" },
		{ "[Session]\nRing=1,5M", "a.conf:2: Ring=: '1,5M' is not a size" },
		{ "[Session]\nRing=0", "a.conf:2: Ring=: it must be more than zero" },
		{ "[Session]\nRing=64\nPreset=io", "a.conf:2: --ring: 64 B is too little" },
		{ "[Session]\nBefore=5m", "a.conf:2: Before=: '5m' is ambiguous" },
		{ "[Session]\nPreset=shed", "a.conf:2: Preset=: there is no preset 'shed'" },
		{ "[Session]\nCompress=gzip", "'gzip' is not known; write zstd, deflate or none" },
		{ "[Session]\nCmdlines=maybe",
		  "a.conf:2: Cmdlines=: 'maybe' is neither yes nor no" },
		{ "[Session]\nFilter=pid > 1",
		  "a.conf:2: Filter=: a filter must follow the event" },
		{ "[Session]\nTrigger=runq", "a.conf:2: Trigger=: " },
		{ "[Session]\n\nStacks=dwarf", "a.conf:3: --stacks dwarf has no effect without" },
		{ "[Session]\nCgroup=/a\x1b[2J", "a.conf:2: --cgroup: the value holds a control" },
	};
	Tracedd__SessionSpec *spec;
	array_foreach(row, rows)
		assert_refused(parse(row->text, &spec, &err), row->message);
}

static void daemon_keys_replace_the_defaults(void **state)
{
	_cleanup_(config_freep) struct config *config = NULL;
	assert_ok(config_load(NULL, &config, &err));
	assert_int_equal(config->memory_budget_bytes, GIB);
	assert_true(config->use_io_uring);

	const char *text =
		"[Daemon]\nMemoryBudget=2G\nMaxSessions=3\nMaxSessions=\nIoUring=OFF\n"
		"StallCpuPercent=5%\nStallLogTime=1d 12h\n"
		"OnSave=up@.service\nDenyEvents=net, raw_syscalls/*\nDenyEvents=signal\n";
	assert_ok(config_parse_daemon(config, "d.conf", text, strlen(text), &err));
	assert_int_equal(config->memory_budget_bytes, 2 * GIB);
	assert_int_equal(config->max_sessions, 32);
	assert_false(config->use_io_uring);
	assert_int_equal(config->stall_cpu_percent, 5);
	assert_int_equal(config->stall_log_ns, NS_PER_S * 36 * 3600);
	assert_string_equal(config->on_save, "up@.service");
	assert_int_equal(config->n_deny_events, 3);
	assert_string_equal(config->deny_events[1], "raw_syscalls/*");

	static const char *const bad[][2] = {
		{ "[Daemon]\nOnSave=up.service",
		  "d.conf:2: OnSave=: 'up.service' is not a template" },
		{ "[Daemon]\nMaxSessions=0", "d.conf:2: MaxSessions=: 0 is too little" },
		{ "[Daemon]\nMaxRate=1,000", "d.conf:2: MaxRate=: '1,000' is not a whole number" },
		{ "[Daemon]\nDenyEvents=\"a\" \"b\"", "'\"a\"' is not a pattern of events" },
		{ "[Daemon]\nStallCpuPercent=0.5%", "'0.5%' is not a whole number" },
		{ "[Daemon]\nStallLogTime=4w",
		  "'4w' is not a time; write 50ms, 1.5s, 5min, 2h or 7d" },
		{ "[Daemon]\nRing=1M", "d.conf:2: Ring= belongs in a file in sessions.d" },
	};
	array_foreach(row, bad)
		assert_refused(
			config_parse_daemon(config, "d.conf", (*row)[0], strlen((*row)[0]), &err),
			(*row)[1]);
}

static void sessions_are_found_among_what_editors_leave(void **state)
{
	static const char *const files[][2] = {
		{ "tracedd.conf", "" },
		{ "sessions.d/b.conf", "[Session]" },
		{ "sessions.d/a.conf", "[Session]" },
		{ "sessions.d/masked.conf", "# off" },
		{ "sessions.d/a.conf~", "junk" },
		{ "sessions.d/.#a.conf", "junk" },
		{ "sessions.d/#a.conf#", "junk" },
		{ "sessions.d/.a.conf.swp", "junk" },
		{ "sessions.d/a.conf.dpkg-old", "junk" },
		{ "sessions.d/a (copy).conf", "[Session]" },
	};
	char folder[] = "/tmp/test-config-XXXXXX";
	assert_int_equal(chdir(mkdtemp(folder)), 0);
	assert_int_equal(mkdir("sessions.d", 0700), 0);
	array_foreach(file, files) {
		close(creat((*file)[0], 0600));
		assert_ok(file_write(AT_FDCWD, (*file)[0], (*file)[1], &err));
	}

	_cleanup_(config_freep) struct config *config = NULL;
	assert_refused(config_load("absent.conf", &config, &err), "absent.conf");
	assert_refused(config_load("tracedd.conf", &config, &err), "'a (copy)' cannot name");
	unlink("sessions.d/a (copy).conf");
	assert_ok(config_load("tracedd.conf", &config, &err));
	assert_int_equal(config->n_sessions, 2);
	assert_string_equal(config->sessions[0]->name, "a");
	assert_string_equal(config->sessions[1]->name, "b");

	array_foreach(file, files)
		unlink((*file)[0]);
	assert_int_equal(rmdir("sessions.d") + rmdir(folder), 0);
}

static void a_spec_from_another_client_is_checked_too(void **state)
{
	Tracedd__SessionSpec spec = TRACEDD__SESSION_SPEC__INIT;
	assert_ok(session_spec_check(&spec, &err));
	spec.ring_bytes = MIB;
	assert_refused(session_spec_check(&spec, &err), "--ring needs a named session");
	spec.name = "../etc";
	assert_refused(session_spec_check(&spec, &err), "cannot name a session");
	spec.name = "a";
	spec.compression = 9;
	assert_refused(session_spec_check(&spec, &err), "--compress: this version does not know");
	spec.compression = 0;
	spec.n_pids = 1;
	spec.pids = (int32_t[]){ -1 };
	assert_refused(session_spec_check(&spec, &err), "-1 is not a process id");
	spec.n_pids = SESSION_PIDS_MAX + 1;
	assert_refused(session_spec_check(&spec, &err), "4097 were given; the limit is 4096");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_key_sets_its_field),
		cmocka_unit_test(each_field_of_a_spec_has_an_option),
		cmocka_unit_test(files_as_people_save_them_mean_the_same),
		cmocka_unit_test(an_error_names_the_file_the_line_and_the_cause),
		cmocka_unit_test(daemon_keys_replace_the_defaults),
		cmocka_unit_test(sessions_are_found_among_what_editors_leave),
		cmocka_unit_test(a_spec_from_another_client_is_checked_too),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
