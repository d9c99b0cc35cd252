//! Downloads, from a server of the test's own on the loopback interface.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tempfile::tempdir;

use super::assert_fails;
use crate::common::hub::{Hub, HubFile};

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

/// A hub that gives these answers, one per connection, and then the first line of each request.
fn serve(cache: &Path, answers: &'static [&str]) -> (Hub, JoinHandle<Vec<String>>) {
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
            request[0].clone()
        };
        answers.iter().map(answer).collect()
    });
    (Hub { endpoint, proxy: None, cache: cache.into(), patience: Duration::from_secs(30) }, server)
}

fn cached_files(cache: &Path) -> usize {
    std::fs::read_dir(cache.join("owner/model/v1")).unwrap().count()
}

#[test]
fn a_file_is_fetched_once_and_again_only_if_damaged() {
    const MOVED: &str =
        "302 Found\r\nLocation: /cdn\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
    let cache = tempdir().unwrap();
    let (hub, server) = serve(cache.path(), &[MOVED, WHOLE, WHOLE]);
    let path = hub.fetch(&FILE).unwrap();
    assert_eq!(hub.fetch(&FILE).unwrap(), path);
    std::fs::write(&path, "abd").unwrap();
    assert_eq!(std::fs::read(hub.fetch(&FILE).unwrap()).unwrap(), b"abc");
    let request = "GET /owner/model/resolve/v1/weights HTTP/1.1";
    assert_eq!(server.join().unwrap(), [request, "GET /cdn HTTP/1.1", request]);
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
            hub.patience = Duration::from_millis(500);
        }
        // Not even the damaged copy that was there before.
        std::fs::create_dir_all(cache.path().join("owner/model/v1")).unwrap();
        std::fs::write(cache.path().join("owner/model/v1/weights"), "a").unwrap();
        assert_fails(hub.fetch(&FILE), words);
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
            scope.spawn(|| assert_eq!(std::fs::read(hub.fetch(&FILE).unwrap()).unwrap(), b"abc"));
        }
    });
    assert_eq!(cached_files(cache.path()), 1);
}
