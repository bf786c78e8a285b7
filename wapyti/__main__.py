from wapyti.cli.main import run

run()
