"""`freshness_by`: an alert for each value of a capture."""

import pytest

from support.load_helpers import put_landing_file
from support.process import wait_until

CONFIG = """
    [pipelines.p]
    files = "in/{partner}/*.csv"
    table = "%s"
    freshness = "26h"
    freshness_by = "partner"
    freshness_except = ["retired"]
"""


@pytest.mark.parametrize("table", ["t", "{partner}"])
def test_alerts_for_each_silent_partner_even_after_its_files_are_deleted(project, table):
    project.write_config(CONFIG % table)
    put_landing_file(project, "in/active/1.csv", "id\n1\n")
    for key in ["in/active/0.csv", "in/silent/1.csv", "in/retired/1.csv"]:
        put_landing_file(project, key, "id\n1\n", minute=0)
    put_landing_file(project, "in/broken/1.csv", "%PDF-1.4", minute=0)
    host = project.start_function()

    def sweep_and_list_overdue() -> list[str]:
        log_count = len(host.logs)
        assert host.send_timer_event(None)
        wait_until(lambda: "sweep_finished" in str(host.logs[log_count:]), "the sweep")
        return [log["capture"] for log in host.logs[log_count:] if log.get("event") == "overdue"]

    assert sweep_and_list_overdue() == ["partner=silent", "partner=broken"]
    output = project.run_cli("status", status=1).stdout
    assert "overdue: the newest loaded source for partner `silent` is" in output
    assert "overdue: nothing has been loaded for partner `broken`" in output

    for key in ["in/silent/1.csv", "in/broken/1.csv", "in/active/1.csv"]:
        project.landing.delete_object(key)
    assert sweep_and_list_overdue() == ["partner=silent"]

    # A file that is deleted before any sweep lists it is known from its receipt.
    put_landing_file(project, "in/silent/2.csv", "id\n2\n")
    assert host.send_object_event(project.landing, "in/silent/2.csv")
    project.landing.delete_object("in/silent/2.csv")
    assert sweep_and_list_overdue() == []
