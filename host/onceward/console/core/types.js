// The parts of the admin API's replies that the console reads. `/v1/openapi.json` describes them whole.

/** @typedef {"good" | "warn" | "bad" | "idle" | "info"} Tone */
/** @typedef {"view" | "operate" | "deploy" | "admin"} Role */
/** @typedef {{ name: string, roles: Record<string, Role> }} Identity */
/** @typedef {{ code: string, reason: string }} Hindrance */

/**
 * @template T
 * @typedef {{ items: T[], next: number | null }} Page
 */

/**
 * @typedef {object} Pipeline
 * @property {string} name
 * @property {string} group
 * @property {string[]} topics
 * @property {Hindrance | null} why
 * @property {Hindrance[]} alarms
 * @property {Deployment | null} plugin
 * @property {number | null} lag
 * @property {number} oldest_unfinished_seconds
 * @property {Record<string, number>} waiting
 * @property {{ key: string, behind: number } | null} held_key
 * @property {{ open: number, redriving: number, queued: number }} dead_letters
 * @property {{ unsent: number, oldest_seconds: number, set_aside: number }} outbox
 * @property {Partition[]} partitions
 * @property {string[]} shed
 * @property {number | null} rate
 * @property {Host[]} hosts
 * @property {Totals} totals
 */

/**
 * @typedef {object} Partition
 * @property {string} topic
 * @property {number} partition
 * @property {number | null} next_offset
 * @property {number | null} end_offset
 * @property {number | null} lag
 * @property {string | null} owner
 * @property {Hindrance | null} stopped
 */

/**
 * @typedef {object} Host
 * @property {string} name
 * @property {string} at
 * @property {string} started_at
 * @property {string} state
 * @property {Hindrance | null} why
 * @property {Hindrance[]} alarms
 * @property {string} breaker
 * @property {string | null} plugin_version
 * @property {number} partitions
 * @property {Totals} totals
 * @property {Service[]} services
 */

/** @typedef {{ count: number, seconds: number }} Timing */
/** @typedef {{ events: Record<string, number>, processing: Timing, end_to_end: Timing, commit: Timing }} Totals */

/**
 * @typedef {object} Service
 * @property {string} name
 * @property {boolean} breaker_open
 * @property {number} in_flight
 * @property {number} queued
 * @property {Record<string, number>} calls
 */

/**
 * @typedef {object} Letter
 * @property {number} id
 * @property {string} event_id
 * @property {string | null} key
 * @property {string} topic
 * @property {number} partition
 * @property {number} offset
 * @property {string} status
 * @property {string} code
 * @property {string} reason
 * @property {number} attempts
 * @property {string} failed_at
 * @property {string | null} body
 * @property {string} [body_base64]
 */

/**
 * @typedef {object} LetterDetail
 * @property {{ name: string, value: string | null }[]} headers
 * @property {string | null} body_json
 * @property {string | null} correction
 */

/** @typedef {Letter & LetterDetail} WholeLetter */

/**
 * @typedef {object} LetterGroup
 * @property {string} code
 * @property {string} status
 * @property {number} count
 * @property {string} first_failed_at
 * @property {string} last_failed_at
 * @property {string} example_reason
 */

/**
 * @typedef {object} EventHistory
 * @property {string} event_id
 * @property {string | null} key
 * @property {string} status
 * @property {Step[]} steps
 * @property {Waiting | null} waiting
 */

/**
 * @typedef {object} Step
 * @property {string} at
 * @property {string} status
 * @property {number} attempt
 * @property {string | null} topic
 * @property {number | null} partition
 * @property {number} offset
 * @property {string | null} plugin_version
 * @property {number} duration_us
 * @property {string | null} code
 * @property {string | null} reason
 */

/**
 * @typedef {object} Waiting
 * @property {string} event_id
 * @property {string} waits_for
 * @property {string | null} until
 * @property {boolean} holds_key
 * @property {number} attempts
 * @property {string | null} reason
 * @property {number | null} dead_letter
 */

/**
 * @typedef {object} KeyReport
 * @property {string} key
 * @property {string} version
 * @property {unknown} state
 * @property {number | null} state_version
 * @property {{ name: string, due_at: string }[]} timers
 * @property {Waiting[]} waiting
 */

/**
 * @typedef {object} Deployment
 * @property {number} id
 * @property {string} name
 * @property {string} version
 * @property {number} state_version
 * @property {string} deployed_at
 * @property {string} deployed_by
 * @property {string | null} live_at
 * @property {number | null} previous
 * @property {string} status
 */

/**
 * @typedef {object} Rollout
 * @property {Deployment | null} live
 * @property {Candidate | null} candidate
 * @property {number} compared
 * @property {number} differing
 * @property {number} missed
 * @property {{ outcome: number, state: number, emits: number }} differences
 * @property {{ event_id: string, key: string, kind: string, live: string, candidate: string }[]} examples
 */

/**
 * @typedef {object} Candidate
 * @property {Deployment} deployment
 * @property {Deployment} incumbent
 * @property {"shadow" | "canary" | "watch"} mode
 * @property {number} percent
 * @property {string | null} until
 */

/** @typedef {{ changes: string[], one_way: boolean }} Plan */

/**
 * @typedef {object} Operation
 * @property {number} id
 * @property {string} at
 * @property {string} actor
 * @property {string} action
 * @property {string | null} reason
 * @property {unknown} detail
 */

export {};
