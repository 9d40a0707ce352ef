"""A run's log."""

from imgtui.engine.runs import events


def test_a_torn_line_of_the_log_is_passed_over(tmp_path):
    log = tmp_path / "log"
    reader = events.Reader(log)
    log.write_bytes(b'{"event": "note", "te')
    assert list(reader.new_events()) == []
    events.append(log, events.Note("whole"))
    assert list(reader.new_events()) == [events.Note("whole")]
