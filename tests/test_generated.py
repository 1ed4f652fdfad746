from harness.generate import FOLDERS, ROOT, generated


def test_generated_files_are_current():
    files = (path for folder in FOLDERS for path in (ROOT / folder).rglob("*") if path.is_file())
    assert {str(path.relative_to(ROOT)): path.read_text() for path in files} == generated(), "run `make generate`"
