from ecx.cli.main import run

run()
