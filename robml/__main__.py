from robml.cli import app

app(prog_name="robml")
