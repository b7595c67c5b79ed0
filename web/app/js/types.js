// The shapes that the server sends. `docs/api.md` describes them.

/** @typedef {{attachment_id: string, width: number, height: number, display_name?: string}} Image */
/** @typedef {{type: string, attachment?: Image}} Block */
/** @typedef {{cells: string[], actions?: {label: string, command: string}[]}} Row */
/** @typedef {{text: string, progress: "pending" | "in_progress" | "completed"}} Task */
/**
 * @typedef {{kind: "text" | "markdown" | "terminal", text: string}
 *   | {kind: "code", language: string, text: string}
 *   | {kind: "diff", title: string, hunks: string, path?: string}
 *   | {kind: "table", columns: string[], rows: Row[]}
 *   | {kind: "checklist", tasks: Task[]}} View
 */
/** @typedef {{id: string, name: string, arguments: Record<string, unknown>}} ToolCall */
/** @typedef {{doing: string, done: string, subject: string, is_lookup?: boolean}} Caption */
/**
 * @typedef {{call_id: string, tool_name: string, output: string, is_error: boolean, summary: string,
 *   views?: View[], facts?: {exit_code?: number, has_failed?: boolean}, content_blocks?: Block[]}} ToolResult
 */
/**
 * @typedef {{id: string, tool: string, reason: string, arguments: Record<string, unknown>,
 *   preview: View[], rules?: Record<string, string | boolean>[], modes?: string[], lasts?: boolean, offers_session?: boolean,
 *   child?: string}} Approval
 */
/** @typedef {{value: string, label: string, description?: string}} Choice */
/** @typedef {{label: string, kind: string, initial?: string, choices?: Choice[], allow_custom?: boolean}} Field */
/** @typedef {{id: string, title: string, text?: string, fields: Field[]}} Form */
/** @typedef {{input_tokens: number, output_tokens: number, cached_input_tokens?: number, cost_micro_usd?: number, cost_is_partial?: boolean}} Usage */
/**
 * @typedef {{id: string, title?: string, created_at_ms: number, last_activity_ms: number, message_count: number, turns: number, usage: Usage,
 *   state: "running" | "waiting" | "idle" | "closed", project?: string, parent?: string, worktree?: string,
 *   forked_from?: string, last_prompt?: string, excerpt?: string, match_seq?: number, problem?: string}} Session
 */
/**
 * @typedef {Session & {depth: number, branch?: string, step?: string, has_failed: boolean, lines_added: number, lines_removed: number,
 *   questions: Happening[]}} LiveSession
 */
/** @typedef {{path: string, is_new: boolean, is_deleted: boolean}} ChangedFile */
/** @typedef {{kind: "context" | "removed" | "added", old?: number, new?: number, text: string, nodes: import("./markup.js").Tree[]}} Line */
/** @typedef {{id: string, lines: Line[]}} Hunk */
/** @typedef {{path: string, remarks: string[], added: number, removed: number, hunks: Hunk[]}} FileDiff */
/**
 * @typedef {{name: string, preset?: string, model?: string, base_url?: string, key?: string, headers?: object,
 *   context_tokens?: number, price?: {input: number, output: number, cache_read?: number}, problem?: string}} Profile
 */
/** @typedef {{id: string, name: string, needs_key: boolean, key_env?: string}} Preset */
/** @typedef {Record<"instructions" | "tools" | "history" | "images" | "reserve" | "window", number>} Context */
/** @typedef {{name: string, state: string, tools: string[], problem?: string, left_out: string[]}} Server */
/**
 * @typedef {{project: string, version: string, session: Session, context: Context, mcp: Server[], mcp_problem?: string,
 *   model: {model: string, reasoning?: string} | null, permission: {mode: string, sandbox?: string},
 *   active_run: object | null, standing_views: View[], status_items: string[], job_count: number,
 *   commands: {name: string, description: string, aliases?: string[]}[]}} Info
 */
/** @typedef {{id: string, text: string, images: {id: string, image: Image}[], is_returned: boolean}} Queued */
/** @typedef {{seq: number, turn: number, role: string, preview: string}} OutlineRow */
/**
 * An event of a run or an entry of the history. Readers skip what they do not know.
 * @typedef {{type: string} & Record<string, any>} Happening
 */

export {};
