from tflogs.agent.run.flags import with_flag_values


def test_only_the_values_of_the_named_flags_are_rewritten():
    command = ["tool", "--path", "a", "b", "--path=c=d", "--paths=e", "--path"]
    rewritten = ["tool", "--path", "A", "b", "--path=C=D", "--paths=e", "--path"]
    assert with_flag_values(command, ["--path"], str.upper) == rewritten
