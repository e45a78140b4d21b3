from collections import Counter

import pytest

from trainlog_export.secrets import file_without_secrets, secrets_in, text_without_secrets, without_secrets

SECRET = "s3cr3t" * 6


@pytest.mark.parametrize(
    "params",
    [
        {"hub_token": SECRET},
        {"logger": {"wandb_api_key": SECRET}},
        {"AWS_SECRET_ACCESS_KEY": SECRET},
        {"dbPassword": SECRET},
        {"argv": ["train.py", "--hf-token", SECRET]},
        {"command": f"python train.py --hub_token {SECRET} --lr 1"},
        {"env": f"WANDB_API_KEY={SECRET}"},
        {"data": f"https://me:{SECRET}@host/data"},
        {"data": f"https://host/data?X-Amz-Signature={SECRET}&part=1"},
        {"note": f"logged in with hf_{SECRET}"},
        {"header": f"Bearer {SECRET}"},
        {"hub_token": {"value": SECRET}},
        {"secrets": {"database": SECRET}},
        {"wandb": {"key": SECRET}},
        {"storage_options": {"key": SECRET}},
        {"HF_TOKEN_WRITE": SECRET},
        {"openai_api_keys": [SECRET]},
        {"command": "python train.py --hf_token s3cr3t"},
        {"env": "WANDB_API_KEY=s3cr3t"},
        {"env": "password=$s3cr3t"},
        {"uri": "postgresql://me:s3cr3t/x@host/db"},
        {"alerts": f"https://hooks.slack.com/services/T0/B0/{SECRET}"},
        {"gemini_key": "s3cr3t"},
        {"token_hf": "s3cr3t"},
        {"somevendor_key": SECRET},
        {"my_token": "s3cr3t42"},
        {"DB_PASS": "s3cr3t"},
        {"text": "db:\n  password: s3cr3t\n  host: a"},
        {"text": "export DB_PASS=s3cr3t"},
        {"text": f"wandb login --relogin {SECRET}"},
        {"text": "|param|value|\n|-|-|\n|wandb_key|s3cr3t|"},
        {"text": "| **api_key** | `s3cr3t` |"},
        {"text": "lr          0.1\nhf_token    s3cr3t"},
        {"text": "  wandb_api_key ........ s3cr3t"},
        {"text": f"Your API key: {SECRET}"},
        {"text": "tokenizer: password='a s3cr3t phrase'"},
        {"wandb_api": SECRET},
        {"text": "password: a long s3cr3t&more # of the database"},
        {"text": "password: >\n  s3cr3t"},
        {"text": f"api_keys:\n  - {SECRET}"},
        {"text": f"<password>{SECRET}</password>"},
        {"command": "curl -s -u me:s3cr3t https://host"},
        {"command": "sshpass -p s3cr3t ssh host"},
        {"args": f'{{"password": "{SECRET}"}}'},
    ],
)
def test_secrets_are_removed_and_counted(params):
    skipped = Counter()
    assert "s3cr3t" not in str(without_secrets(params, skipped))
    assert skipped == {"secrets": 1}


def test_what_only_sounds_like_a_secret_stays():
    params = {
        "eos_token": "</s>",
        "pad_token": "pad",
        "bos_token_id": 1,
        "sos_token": {"value": "SOS"},
        "token": {"kind": "bpe"},
        "api_key_file": "keys.txt",
        "wandb": {"project": "bert"},
        "dump": "hub_token=None, use_auth_token=False --hf_token $HF_TOKEN",
        "max_tokens": 512,
        "modifier_token": "sks",
        "lang_token": "eng_Latn",
        "forward_pass": "full",
        "monitor_key": "val/top1_accuracy",
        "cache_key": "0123456789abcdef0123456789abcdef",
        "PWD": "/home/me/project",
        "credentials": "keys/gcp.json",
        "store": "abfss://training-data-container-01@account.dfs.core.windows.net/a",
        "printed": "modifier_token=sks, pass: 3, first pass: done, secret_loss: 0.53, tokens: 1200, pass@1: 0.4",
        "tokenizer": "gpt2",
        "hub_token": "<HUB_TOKEN>",
        "use_auth_token": False,
        "text_key": "content",
        "commit": "0123456789abcdef0123456789abcdef01234567",
        "sample": "The next token: cat. The password is not known.",
        "url": "https://host:8080/a@b",
    }
    assert without_secrets(params) == params


def test_an_address_keeps_all_but_its_password():
    assert text_without_secrets("postgresql://me:p@ss@db:5432/x") == "postgresql://me:[removed]@db:5432/x"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("config.yaml", "lr: 1\npassword: SECRET\nb: 2\n"),
        ("config.yaml", "wandb_key:\n  desc: null\n  value: SECRET\n"),
        ("args.json", '{"hub_token": "SECRET", "eos_token": "</s>"}'),
        ("run.sh", "export DB_PASS=SECRET\r\ntrain --api-key SECRET\r\n"),
        ("train.py", 'os.environ["HF_TOKEN"] = "SECRET"\n'),
    ],
)
def test_a_copied_file_loses_its_secrets_and_nothing_else(name, text):
    content = b"# caf\xe9\n" + text.encode()
    assert file_without_secrets(content.replace(b"SECRET", b"hunter2"), name) == content.replace(
        b"SECRET", b"[removed]"
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("train.py", 'login(password=password, api_key=os.environ["KEY"], secret=f"{x}")\ndef f(api_key: str): pass'),
        ("vocab.json", '{"password": 20789, "secret": 3595, "token": 19204}'),
        ("requirements.txt", "SecretStorage==3.3.3\nsecretstorage=3.3.1=py39_0\n"),
        ("merges.txt", "pass word\nsecret ary\n"),
        ("config.yaml", "api_key: ${oc.env:KEY}\nuri: postgresql://me:${PW}@db/x\npassword: null\n"),
        ("rows.jsonl", f'{{"key": "{SECRET}"}}'),
    ],
)
def test_a_copied_file_keeps_what_is_not_certainly_a_secret(name, text):
    assert file_without_secrets(text.encode(), name) == text.encode()


def test_what_is_removed_from_the_params_is_removed_from_a_copied_file():
    known = secrets_in({"logger": {"key": SECRET}, "lr": 1})
    assert file_without_secrets(f"key: {SECRET}".encode(), "config.yaml", known) == b"key: [removed]"


@pytest.mark.parametrize(
    "line",
    [
        'os.environ.setdefault("HF_TOKEN", "{}")',
        'parser.add_argument("--api_key", default="{}")',
        'api_key: str = "{}"',
        'api_keys = ["{}"]',
        'login(relogin=True, token="{}")',
        'VENDOR_KEY = "{}"',
    ],
)
def test_a_script_loses_a_key_however_it_is_passed(line):
    assert file_without_secrets(line.format(SECRET).encode(), "train.py").decode() == line.format("[removed]")


@pytest.mark.parametrize("line", [f'"sample_token": "{SECRET}"', "access_key_file: ~/key", "user,password,email"])
def test_a_copied_file_keeps_what_is_no_certain_secret(line):
    assert file_without_secrets(line.encode(), "data.txt").decode() == line
