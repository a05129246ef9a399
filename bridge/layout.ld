/* Keeps code and tables together that are used together.

   Most of an idle bridge's memory is its own program, which Linux maps 64 KiB at a time. In the compiler's order nearly
   every such piece holds something that runs. A name goes to the first pattern that it matches, and one that matches
   none stays in .text or .rodata. A pattern that has gone stale costs only memory. */

SECTIONS {
  /* What every bridge runs, though a pattern below would take it. */
  .text.start : {
    *(.text.*drop_in_place* .text.*raw_vec* .text.*7reqwest* .text.*hyper_rustls* .text.*aws_lc_rs*)
    *(.text.*6rustls*7builder* .text.*6rustls6crypto* .text.*6rustls8versions* .text.*rustls..compress*)
  }
  .text.tls : {
    *aws_lc_sys*:*(.text .text.*)
    *(.text.*rustls* .text.*webpki* .text._ZN3der* .text.*$der..*)
  }
  .text.messages : {
    *(.text.*regex* .text.*bridge6worker*)
    *(.text.*bridge_core5tasks* .text.*bridge_core..tasks* .text.*bridge_core4wire6served*)
  }
  /* The sandbox, the witness, the commands for people, and backtraces. */
  .text.commands : {
    *(.text.*gateway_bridge_proof* .text.*axum* .text.*matchit* .text.*serde_path_to_error* .text.*rcgen* .text.*yasna*)
    *(.text.*bridge7operate* .text.*bridge5prune* .text.*clap_complete* .text.*clap_builder6output*)
    *(.text.*gimli* .text.*addr2line* .text.*rustc_demangle* .text.*miniz_oxide*)
  }
} INSERT AFTER .text;

SECTIONS {
  .rodata.tls : { *aws_lc_sys*:*(.rodata .rodata.*) }
  .rodata.other_encodings : { *(.rodata.*encoding_rs4data*) }
} INSERT AFTER .rodata;
