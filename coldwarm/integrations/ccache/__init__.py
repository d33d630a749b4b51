"""ccache and sccache."""
