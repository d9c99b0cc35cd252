//! Downloads, from a server of the test's own on the loopback interface.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tempfile::tempdir;

use super::{Hub, HubFile};

/// The three bytes `abc`, whose digest is the standard's first example.
const FILE: HubFile<'static> = HubFile {
    repository: "owner/model",
    revision: "v1",
    name: "weights",
    bytes: 3,
    sha256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
};
const WHOLE: &str = "200 OK\r\nContent-Length: 3\r\n\r\nabc";
/// The server sends what comes before this, and then stays silent.
const STALL: char = '…';

/// A hub that gives these answers, one per connection, and then the lines of each request.
fn serve(cache: &Path, answers: &'static [&str]) -> (Hub, JoinHandle<Vec<Vec<String>>>) {
    let (endpoint, server) = listen(answers);
    (hub(&[("HF_ENDPOINT", &endpoint), ("INBOUNDS_CACHE_DIR", cache.to_str().unwrap())]), server)
}

fn hub(variables: &[(&str, &str)]) -> Hub {
    Hub::from_variables(|name| variables.iter().find(|own| own.0 == name).map(|own| own.1.into()))
        .unwrap()
}

fn fetch(hub: &Hub) -> anyhow::Result<PathBuf> {
    hub.fetch(&FILE, &mut |done, total| {
        assert!(done <= total && total == 3);
        Ok(())
    })
}

#[track_caller]
fn assert_fails(result: anyhow::Result<PathBuf>, words: &str) {
    let error = format!("{:#}", result.unwrap_err());
    assert!(error.contains(words), "{error}");
}

fn listen(answers: &'static [&str]) -> (String, JoinHandle<Vec<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}/", listener.local_addr().unwrap());
    let server = thread::spawn(move || {
        let answer = |answer: &&str| {
            let (mut stream, _) = listener.accept().unwrap();
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let response = format!("HTTP/1.1 {}", answer.trim_end_matches(STALL));
            stream.write_all(response.as_bytes()).unwrap();
            if answer.ends_with(STALL) {
                let _ = stream.read(&mut [0]);
            }
            request
        };
        answers.iter().map(answer).collect()
    });
    (endpoint, server)
}

fn cached_files(cache: &Path) -> usize {
    std::fs::read_dir(cache.join("owner/model/v1")).unwrap().count()
}

#[test]
fn an_error_from_progress_ends_the_download_and_keeps_its_type() {
    let cache = tempdir().unwrap();
    let (hub, _server) = serve(cache.path(), &[WHOLE]);
    let error = hub.fetch(&FILE, &mut |_, _| Err(crate::Error::custom("stop"))).unwrap_err();
    assert_eq!(error.downcast::<crate::Error>().unwrap().to_string(), "stop");
    assert_eq!(cached_files(cache.path()), 0);
}

#[test]
fn a_file_is_fetched_once_and_again_only_if_damaged() {
    const MOVED: &str =
        "302 Found\r\nLocation: /cdn\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
    let cache = tempdir().unwrap();
    let (hub, server) = serve(cache.path(), &[MOVED, WHOLE, WHOLE]);
    let path = fetch(&hub).unwrap();
    assert_eq!(fetch(&hub).unwrap(), path);
    std::fs::write(&path, "abd").unwrap();
    assert_eq!(std::fs::read(fetch(&hub).unwrap()).unwrap(), b"abc");
    let request = "GET /owner/model/resolve/v1/weights HTTP/1.1";
    let first_lines =
        Vec::from_iter(server.join().unwrap().into_iter().map(|lines| lines[0].clone()));
    assert_eq!(first_lines, [request, "GET /cdn HTTP/1.1", request]);
}

#[test]
fn a_broken_download_leaves_nothing_in_the_cache() {
    let faults: [(&[&str], _); 6] = [
        (&["404 Not Found\r\nContent-Length: 0\r\n\r\n"], "404"),
        (&["200 OK\r\nContent-Length: 3\r\n\r\nab"], "after 2 of 3 bytes"),
        (&["200 OK\r\nConnection: close\r\n\r\nab"], "not 3 bytes long"),
        (&["200 OK\r\nContent-Length: 13\r\n\r\n<html></html>"], "not 3 bytes long"),
        (&["200 OK\r\nContent-Length: 3\r\n\r\nabd"], "SHA-256"),
        (&["200 OK\r\nContent-Length: 3\r\n\r\na…"], "timeout"),
    ];
    for (answers, words) in faults {
        let cache = tempdir().unwrap();
        let (mut hub, server) = serve(cache.path(), answers);
        if answers[0].ends_with(STALL) {
            hub.timeout = Duration::from_millis(500);
        }
        // Not even the damaged copy that was there before.
        std::fs::create_dir_all(cache.path().join("owner/model/v1")).unwrap();
        std::fs::write(cache.path().join("owner/model/v1/weights"), "a").unwrap();
        assert_fails(fetch(&hub), words);
        assert_eq!(cached_files(cache.path()), 0);
        server.join().unwrap();
    }
}

#[test]
fn fetches_at_once_all_get_the_whole_file() {
    let cache = tempdir().unwrap();
    let (hub, _server) = serve(cache.path(), &[WHOLE; 8]);
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert_eq!(std::fs::read(fetch(&hub).unwrap()).unwrap(), b"abc"));
        }
    });
    assert_eq!(cached_files(cache.path()), 1);
}

#[test]
fn hf_home_is_laid_out_as_the_hub_does_and_offline_asks_no_server() {
    let (home, (endpoint, server)) = (tempdir().unwrap(), listen(&[WHOLE]));
    let online = [
        ("HF_HOME", home.path().to_str().unwrap()),
        ("HF_ENDPOINT", &endpoint),
        ("HF_TOKEN", "secret"),
    ];
    let offline = hub(&[&online[..], &[("HF_HUB_OFFLINE", "1")]].concat());
    assert_fails(fetch(&offline), "HF_HUB_OFFLINE is set");
    let path = fetch(&hub(&online)).unwrap();
    assert_eq!(path, home.path().join("hub/models--owner--model/snapshots/v1/weights"));
    assert_eq!(fetch(&offline).unwrap(), path);
    assert!(
        server.join().unwrap()[0]
            .iter()
            .any(|line| line.eq_ignore_ascii_case("authorization: Bearer secret"))
    );
}

#[test]
fn the_proxy_of_the_scheme_is_used_but_for_its_exceptions() {
    let (cache, (endpoint, server)) = (tempdir().unwrap(), listen(&[WHOLE]));
    let (proxy, asked) = listen(&["502 Bad Gateway\r\nContent-Length: 0\r\n\r\n"]);
    let cache = ("HF_HOME", cache.path().to_str().unwrap());
    let variables =
        [cache, ("HF_ENDPOINT", &endpoint), ("HTTP_PROXY", &proxy), ("ALL_PROXY", &endpoint)];
    assert_fails(fetch(&hub(&variables)), "502");
    assert!(
        asked.join().unwrap()[0][0]
            .contains(endpoint.trim_start_matches("http://").trim_end_matches('/'))
    );
    fetch(&hub(&[&variables[..], &[("NO_PROXY", "localhost, 127.0.0.1")]].concat())).unwrap();
    assert!(server.join().unwrap()[0][0].starts_with("GET /owner"));
}
