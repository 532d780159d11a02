<!--
  Vue 3. The page loads /v1/button.js once, with a <script> tag. Tell the compiler that this is no component:
  vue({ template: { compilerOptions: { isCustomElement: (tag) => tag === "seawall-like" } } })
-->
<script setup lang="ts">
import { ref } from "vue";
import type { SeawallChange } from "./seawall.d.ts";

defineProps<{ post: string; token?: string }>();
const thanked = ref<string>();

function onChange({ detail }: CustomEvent<SeawallChange>): void {
  thanked.value = detail.liked ? detail.subject : undefined;
}
</script>

<template>
  <p>
    <seawall-like ns="posts" :subject="post" :token="token" @seawall-change="onChange" />
    <template v-if="thanked === post">Thank you!</template>
  </p>
</template>
