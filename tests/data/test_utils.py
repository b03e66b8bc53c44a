import gzip
import hashlib
import inspect
import io
import pickle
import tarfile
import zipfile

import pytest

from mpkernels import DGLError
from mpkernels.data import utils

TEXT = b"0 1\n" * 100
SHA1 = hashlib.sha1(TEXT).hexdigest()


def tree(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder."""
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def url(server):
    server.folder.mkdir()
    (server.folder / "edges.txt").write_bytes(TEXT)
    return f"http://127.0.0.1:{server.server_port}/edges.txt"


@pytest.mark.parametrize("name", utils.__all__)
def test_the_arguments_are_dgls(name, dgl):
    def arguments(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(parameter.name, parameter.default) for parameter in parameters]

    assert arguments(utils) == arguments(dgl.data.utils)


@pytest.mark.parametrize(
    ("path", "saved"),
    [(None, "edges.txt"), (".", "edges.txt"), ("a/b/e.txt", "a/b/e.txt"), ("a/", "a/edges.txt")],
)
def test_where_a_download_goes(path, saved, url, folder):
    assert (folder / saved).samefile(utils.download(url, path, sha1_hash=SHA1))
    assert tree(folder) == {saved: TEXT}


@pytest.mark.parametrize(
    ("old", "options", "requests"),
    [
        (b"old", {}, 1),
        (b"old", {"overwrite": False}, 0),
        (b"old", {"overwrite": False, "sha1_hash": SHA1}, 1),
        (TEXT, {"overwrite": False, "sha1_hash": SHA1}, 0),
    ],
)
def test_when_a_file_is_downloaded_again(old, options, requests, url, folder, server):
    (folder / "edges.txt").write_bytes(old)
    utils.download(url, **options)
    assert len(server.served) == requests
    assert tree(folder) == {"edges.txt": TEXT if requests else old}


@pytest.mark.parametrize(
    ("cut", "sha1", "message"), [(10, None, "Incomplete"), (None, "0", "SHA-1")]
)
def test_a_failed_download_is_retried_and_changes_nothing(cut, sha1, message, url, folder, server):
    (folder / "edges.txt").write_bytes(b"old")
    server.bytes_before_hanging_up = cut
    with pytest.raises(DGLError, match=message):
        utils.download(url, sha1_hash=sha1, retries=3)
    assert (len(server.served), tree(folder)) == (3, {"edges.txt": b"old"})


def test_a_download_can_be_silent(url, folder, capsys):
    utils.download(url)
    assert url in capsys.readouterr().err
    utils.download(url, log=False)
    assert capsys.readouterr() == ("", "")


def test_an_address_with_no_file_name(url, folder):
    with pytest.raises(DGLError, match="ends in no file name"):
        utils.download(url.removesuffix("edges.txt"))


def pack(path, members):
    """Writes an archive. In a tar file, a member that is given as a string is a link."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return path
    with tarfile.open(path, "w" if path.suffix == ".tar" else "w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tgz", "a.tar.gz"])
def test_an_archive_joins_what_is_there(name, tmp_path, folder):
    utils.extract_archive(pack(tmp_path / name, {"set/a": b"1", "set/b": b"2"}), "raw/new")
    newer = pack(tmp_path / name, {"set/b": b"3", "c": b"4"})
    utils.extract_archive(newer, "raw/new", overwrite=False)
    assert tree(folder / "raw/new") == {"set/a": b"1", "set/b": b"2"}
    utils.extract_archive(newer, "raw/new")
    assert tree(folder / "raw/new") == {"set/a": b"1", "set/b": b"3", "c": b"4"}


def test_a_gzip_file_loses_its_ending(tmp_path, folder):
    (tmp_path / "edges.txt.gz").write_bytes(gzip.compress(TEXT))
    utils.extract_archive(str(tmp_path / "edges.txt.gz"), "raw")
    assert tree(folder) == {"raw/edges.txt": TEXT}


@pytest.mark.parametrize("members", [{"../../out": b"1"}, {"up": "../..", "up/out": b"1"}])
def test_a_tar_file_stays_in_its_folder(members, tmp_path, folder):
    with pytest.raises(DGLError, match="outside the destination"):
        utils.extract_archive(pack(tmp_path / "a.tar", {"fine": b"0"} | members), "raw")
    assert list(folder.iterdir()) == []


def test_a_zip_file_stays_in_its_folder(tmp_path, folder):
    utils.extract_archive(pack(tmp_path / "a.zip", {"../../a": b"1", f"{folder}/b": b"2"}), "raw")
    assert tree(folder) == {"raw/a": b"1", f"raw{folder}/b": b"2"}


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("a.tar", lambda data: data[:1024], "at byte 1024"),
        ("a.tar", lambda data: data.replace(b"second", b"secont"), "at byte 1024"),
        ("a.tgz", lambda data: data[:-8] + bytes(4) + data[-4:], "CRC check failed"),
    ],
    ids=["cut between members", "header", "checksum"],
)
def test_damage_that_tarfile_overlooks(name, damage, message, tmp_path, folder):
    archive = pack(tmp_path / name, {"first": b"1", "second": TEXT})
    archive.write_bytes(damage(archive.read_bytes()))
    with pytest.raises(DGLError, match=message):
        utils.extract_archive(archive, "raw")
    assert list(folder.iterdir()) == []


def test_a_damaged_archive_adds_nothing(tmp_path, folder):
    archive = pack(tmp_path / "a.zip", {"first": b"1", "second": TEXT})
    archive.write_bytes(archive.read_bytes().replace(b"0 1", b"0 2", 1))
    with pytest.raises(DGLError, match=r"a\.zip: Bad CRC"):
        utils.extract_archive(archive, "raw")
    with pytest.raises(DGLError, match=r"Expected a \.zip.* got a\.rar"):
        utils.extract_archive("a.rar", "raw")
    assert list(folder.iterdir()) == []


def test_the_download_folder(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.delenv("DGL_DOWNLOAD_DIR", raising=False)
    assert (folder / ".dgl").samefile(utils.get_download_dir())
    monkeypatch.setenv("DGL_DOWNLOAD_DIR", str(folder / "a/b"))
    assert (folder / "a/b").samefile(utils.get_download_dir())
    utils.makedirs("~/a/b/c")
    assert (folder / "a/b/c").is_dir()


def test_info_crosses_to_dgl_and_back(dgl, folder):
    for writer, reader in ((utils, dgl.data.utils), (dgl.data.utils, utils)):
        writer.save_info("info.pkl", {"by": writer.__name__})
        assert reader.load_info("info.pkl") == {"by": writer.__name__}


def test_info_survives_a_failed_save_but_not_a_cut(folder):
    utils.save_info("info.pkl", {"classes": 3})
    with pytest.raises(TypeError, match="cannot pickle"):
        utils.save_info("info.pkl", {"classes": (n for n in range(3))})
    assert utils.load_info("info.pkl") == {"classes": 3}
    (folder / "info.pkl").write_bytes((folder / "info.pkl").read_bytes()[:-3])
    with pytest.raises(DGLError, match=r"Cannot read info\.pkl"):
        utils.load_info("info.pkl")


@pytest.mark.parametrize("fractions", [None, [0.55, 0.45], (0.29, 0.41, 0.3), [0.7, 0.3, 0], [1]])
@pytest.mark.parametrize("options", [{}, {"shuffle": True, "random_state": 7}])
def test_splits_are_dgls(fractions, options, dgl):
    for size in (0, 1, 13, 100):
        ours, theirs = (
            [list(part) for part in module.split_dataset(range(-size, 0), fractions, **options)]
            for module in (utils, dgl.data.utils)
        )
        assert ours == theirs


@pytest.mark.parametrize("fractions", [[0.5, 0.2], [1.5, -0.5], []])
def test_fractions_must_make_a_whole(fractions):
    with pytest.raises(DGLError, match="add up to 1"):
        utils.split_dataset(range(10), fractions)


def test_a_subset_pickles():
    subset = pickle.loads(pickle.dumps(utils.Subset("abcd", [3, 0])))
    assert (list(subset), len(subset), subset.indices) == (["d", "a"], 2, [3, 0])
