import pytest

from collector import urls


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("https://boot/a.efi?X-Amz-Signature=abc", "https://boot/a.efi"),
        ("https://boot:8443/a.efi?abc", "https://boot:8443/a.efi"),
        ("https://boot/a.efi#abc", "https://boot/a.efi"),
        ("https://boot/a.efi;jsessionid=abc", "https://boot/a.efi"),
        ("https://boot/a?mail=me@site&token=abc", "https://boot/a"),
        ("ftp://abc@boot/a", "ftp://boot/a"),
        ("https://me:a@b/c@[fd00::1]/a", "https://[fd00::1]/a"),
        ("https://me:a b@boot/a", "https://boot/a"),
        ("https://me:a?b@boot/a", "https://"),
        ("https://boot/my file.efi?abc", "https://boot/my file.efi"),
        ("10.0.0.1/a?v&sig=abc", "10.0.0.1/a"),
        ("https://boot/a?x=1 2&sig=abc", "https://boot/a 2"),
        ("https://me:12/abc@boot/a", "https://boot/a"),
        ("http://a/x,http://me:abc@b/y", "http://b/y"),
        ("me:abc@boot/a?sig=abc", "boot/a"),
        (
            "Cannot mount //me:abc@nas/iso or nfs://nas/b?k=abc now",
            "Cannot mount //nas/iso or nfs://nas/b now",
        ),
    ],
)
def test_a_url_loses_its_login_and_query(text, public):
    assert urls.without_secrets(text) == public == urls.without_secrets(public)


@pytest.mark.parametrize(
    "text",
    [
        "Xeon CPU @ 3.00GHz",
        "ops@example.org",
        "Why? See #2",
        "http://boot:80/a by me@site",
        "cuda:12@sha256:ab",
        "https://boot/ubuntu@22.04/a.efi",
        "https://boot.example.org:8443/ubuntu@22.04/a.efi",
        "mailto:ops@example.org",
    ],
)
def test_other_text_stays(text):
    assert urls.without_secrets(text) == text
