"""What the fleet does: its repositories work, most of them take a bad release, and then they roll it back."""

from typing import NamedTuple

GOOD, BAD = "3.6.3", "3.7.2"
TOOLS = ("terraform", "opentofu", "terragrunt")
# The jobs get these in their environment, and their script prints them. They have no shape that a rule knows.
SECRETS = {"DB_PASSWORD": "copper-meadow-lantern", "TF_VAR_signing_key": "harbor maple quartz"}
ROUNDS_BEFORE, ROUNDS_ON_THE_BAD_RELEASE = 3, 2

_CONFIGURATION = """
variable "signing_key" {{}}
resource "terraform_data" "login" {{
  provisioner "local-exec" {{
    command = "echo using $DB_PASSWORD and ${{var.signing_key}}; {script}"
  }}
}}
resource "random_id" "suffix" {{
  byte_length = {length}
  depends_on  = [terraform_data.login]
}}
"""
GATE = "gate"


class Job(NamedTuple):
    repository: str
    tool: str
    version: str
    outcome: str

    @property
    def exit_code(self):
        return int(self.outcome != "ok")

    @property
    def stacks(self):
        """Each stack's outcome. Terragrunt applies two units side by side, and one of them always succeeds."""
        return {"app": self.outcome, "base": "ok"} if self.tool == "terragrunt" else {".": self.outcome}


def configuration(outcome, *, waits=False):
    """With `waits`, the apply stops half way until someone writes to the FIFO `GATE`."""
    script = f"cat {GATE}" if waits else f"exit {int(outcome == 'failed')}"
    return _CONFIGURATION.format(script=script, length=-1 if outcome == "crashed" else 4)


def plan_jobs(repositories, dice):
    """Returns the jobs in their order. Every fourth repository never upgrades, and its first job fails."""
    teams = [(f"team-{number}", TOOLS[number % len(TOOLS)], number % 4 != 3) for number in range(repositories)]
    jobs = []
    for number, version in enumerate([GOOD] * ROUNDS_BEFORE + [BAD] * ROUNDS_ON_THE_BAD_RELEASE + [GOOD]):
        for repository, tool, upgrades in dice.sample(teams, len(teams)):
            if upgrades and version == BAD:
                jobs.append(Job(repository, tool, BAD, "crashed"))
            else:
                jobs.append(Job(repository, tool, GOOD, "ok" if upgrades or number else "failed"))
    return jobs
