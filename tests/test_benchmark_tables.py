from experiments.tables import print_tables


def test_a_stopped_benchmark_prints_what_it_finished(capsys):
    same = {"seed": 1, "seconds": 1, "mean": [0], "sd": [1], "divergences": 0, "problems": []}
    done = [("slope", "nuts", 30), ("slope", "twin", 2), ("nb1", "nuts", 5)]
    records = [same | {"name": n, "who": who, "ess_per_second": rate} for n, who, rate in done]
    print_tables([*records, records[0] | {"seed": 2}])
    printed = capsys.readouterr().out
    assert "| 15.0 |" in printed and "nb1" not in printed
