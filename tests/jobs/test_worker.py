"""The detached process that trains."""

import resource

from driving import command_json

from imgtui import engine


def test_a_worker_that_cannot_even_log_still_tells_why(data):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))

    engine.inspect(data)
    endless = ("--model", "cnn", "--epochs", 100_000, "--size", 8)
    run = command_json(data, "--headless", *endless, status=1, preexec_fn=limit_file_size)
    assert run["state"] == "failed"
    assert "disk is full" in run["error"]
    assert len(run["epochs"]) > 100
