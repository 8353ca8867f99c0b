"""What Perfetto derives from typed kernel events."""

from . import trace_processor


def assert_perfetto_draws_tracks(trace):
    """There are slices of IRQs, system calls and work items, and RSS counters."""
    [row] = trace_processor.query(trace, """
        select sum(name glob 'IRQ (*') as irqs, sum(name = 'sys_read') as system_calls,
               sum(category = 'workqueue' and name not glob '0x*') as work,
               (select count(*) from counter join process_counter_track track
                on track.id = track_id where name = 'mem.rss.anon') as rss
        from slice where dur > 0""")
    assert all(row.values()), row
