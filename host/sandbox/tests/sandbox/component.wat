;; A plugin with WASI imports. Tests put code in place of the words in capitals.
(component
  (import "wasi:io/poll@0.2.0" (instance $poll
    (export "pollable" (type $pollable (sub resource)))
    (export "[method]pollable.block" (func (param "self" (borrow $pollable))))))
  (alias export $poll "pollable" (type $pollable))
  (import "wasi:clocks/monotonic-clock@0.2.0" (instance $monotonic
    (export "pollable" (type $p (eq $pollable)))
    (export "subscribe-duration" (func (param "when" u64) (result (own $p))))))
  (import "wasi:clocks/wall-clock@0.2.0" (instance $wall
    (type $d (record (field "seconds" u64) (field "nanoseconds" u32)))
    (export "datetime" (type $datetime (eq $d)))
    (export "now" (func (result $datetime)))))
  (import "wasi:random/random@0.2.0" (instance $random
    (export "get-random-u64" (func (result u64)))))
  (import "wasi:io/error@0.2.0" (instance $errors
    (export "error" (type (sub resource)))))
  (alias export $errors "error" (type $error))
  (import "wasi:io/streams@0.2.0" (instance $streams
    (export "error" (type $e (eq $error)))
    (export "output-stream" (type $output (sub resource)))
    (type $s (variant (case "last-operation-failed" (own $e)) (case "closed")))
    (export "stream-error" (type $stream-error (eq $s)))
    (export "[method]output-stream.blocking-write-and-flush"
      (func (param "self" (borrow $output)) (param "contents" (list u8)) (result (result (error $stream-error)))))))
  (alias export $streams "output-stream" (type $output))
  (import "wasi:cli/stderr@0.2.0" (instance $stderr
    (export "output-stream" (type $o (eq $output)))
    (export "get-stderr" (func (result (own $o))))))
  (import "onceward:plugin/services@0.1.0" (instance $services
    (type $h (enum "pending" "refused"))
    (export "halt" (type $halt (eq $h)))
    (type $m (enum "get" "post" "put" "patch" "delete"))
    (export "method" (type $method (eq $m)))
    (type $q (record (field "method" $method) (field "path" string)
      (field "headers" (list (tuple string string))) (field "body" (list u8))))
    (export "request" (type $request (eq $q)))
    (type $s (record (field "status" u16) (field "body" (list u8))))
    (export "response" (type $response (eq $s)))
    (type $r (variant (case "response" $response) (case "unavailable" string)))
    (export "reply" (type $reply (eq $r)))
    (export "call" (func (param "service" string) (param "label" string) (param "request" $request)
      (result (result $reply (error $halt)))))))

  (core module $heap
    (memory (export "memory") 1)
    ;; Nothing here reads what it is given, so it may all land in one place.
    (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 32768)))
  (core instance $heap (instantiate $heap))
  (alias core export $heap "memory" (core memory $memory))
  (alias core export $heap "realloc" (core func $realloc))

  (core func $block (canon lower (func $poll "[method]pollable.block")))
  (core func $subscribe (canon lower (func $monotonic "subscribe-duration")))
  (core func $now (canon lower (func $wall "now") (memory $memory)))
  (core func $random (canon lower (func $random "get-random-u64")))
  (core func $stderr (canon lower (func $stderr "get-stderr")))
  (core func $write (canon lower (func $streams "[method]output-stream.blocking-write-and-flush") (memory $memory)))
  (core func $call (canon lower (func $services "call") (memory $memory) (realloc $realloc)))

  (core module $plugin
    (import "host" "memory" (memory 1))
    (import "host" "block" (func $block (param i32)))
    (import "host" "subscribe" (func $subscribe (param i64) (result i32)))
    (import "host" "now" (func $now (param i32)))
    (import "host" "random" (func $random (result i64)))
    (import "host" "stderr" (func $stderr (result i32)))
    (import "host" "write" (func $write (param i32 i32 i32 i32)))
    (import "host" "call" (func $call (param i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32)))
    (table $table 0 funcref)
    (global $runs (mut i32) (i32.const 0))

    ;; 0: the description. 32: its schema versions. 40: zeroes, which are both `ok` and `applied(keep)`.
    (data (i32.const 0) "\40\00\00\00\04\00\00\00" "\44\00\00\00\01\00\00\00" "\01\00\00\00" "\20\00\00\00\01\00\00\00")
    (data (i32.const 32) "\01\00\00\00")
    (data (i32.const 64) "NAME" "7")
    (data (i32.const 72) "bank")
    (data (i32.const 1024) "TEXT")

    (func $print (param $length i32)
      (call $write (call $stderr) (i32.const 1024) (local.get $length) (i32.const 128)))
    ;; Posts the bytes at 256, and traps if the host halts the run, as an uncaught exception would.
    (func $post (param $length i32)
      (call $call (i32.const 72) (i32.const 4) (i32.const 72) (i32.const 4) (i32.const 1) (i32.const 0) (i32.const 0)
        (i32.const 0) (i32.const 0) (i32.const 256) (local.get $length) (i32.const 128))
      (if (i32.load8_u (i32.const 128)) (then unreachable)))

    (func (export "describe") (result i32) (i32.const 0))
    (func (export "init") (param i32 i32) (result i32) INIT (i32.const 40))
    (func (export "handle") (param i32 i32 i32 i64 i64 i32 i32 i32 i32 i32 i32) (result i32)
      (global.set $runs (i32.add (global.get $runs) (i32.const 1)))
      HANDLE
      (i32.const 40)))
  (core instance $plugin (instantiate $plugin (with "host" (instance
    (export "memory" (memory $memory))
    (export "block" (func $block))
    (export "subscribe" (func $subscribe))
    (export "now" (func $now))
    (export "random" (func $random))
    (export "stderr" (func $stderr))
    (export "write" (func $write))
    (export "call" (func $call))))))

  (type $state (record (field "version" u32) (field "json" string)))
  (type $description (record (field "name" string) (field "version" string) (field "state-version" u32)
    (field "schema-versions" (list u32)) (field "has-fallback" bool)))
  (type $event (record (field "event-type" string) (field "schema-version" u32) (field "occurred-at" s64)
    (field "payload" (list u8))))
  (type $timer (record (field "name" string) (field "due-at" s64)))
  (type $trigger (variant (case "event" $event) (case "timer" $timer)))
  (type $change (variant (case "keep") (case "set" string) (case "delete")))
  (type $rejection (record (field "code" string) (field "reason" string)))
  (type $outcome (variant (case "applied" $change) (case "skipped") (case "retry" string) (case "not-yet" string)
    (case "rejected" $rejection)))

  (func $describe (result $description) (canon lift (core func $plugin "describe") (memory $memory)))
  (func $init (param "settings" string) (result (result (error string)))
    (canon lift (core func $plugin "init") (memory $memory) (realloc $realloc)))
  (func $handle (param "trigger" $trigger) (param "state" (option $state)) (result $outcome)
    (canon lift (core func $plugin "handle") (memory $memory) (realloc $realloc)))
  (instance $handler
    (export "state" (type $state))
    (export "description" (type $description))
    (export "event" (type $event))
    (export "timer" (type $timer))
    (export "trigger" (type $trigger))
    (export "state-change" (type $change))
    (export "rejection" (type $rejection))
    (export "outcome" (type $outcome))
    (export "describe" (func $describe))
    (export "init" (func $init))
    (export "handle" (func $handle)))
  (export "onceward:plugin/handler@0.1.0" (instance $handler)))
