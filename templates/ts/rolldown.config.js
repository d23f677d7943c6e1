// A name such as `cordis:kernel/events@0.1.0` is a WIT import, and not a file to bundle.
export default { external: [/^[\w-]+:[\w-]+\//] }
